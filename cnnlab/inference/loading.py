"""A trial's folder, or published weights, as a `Predictor`."""

from pathlib import Path

import numpy as np

from cnnlab.data.preprocessing import Preprocessing
from cnnlab.errors import UserError, blame
from cnnlab.inference.framing import Framing
from cnnlab.inference.predictor import Predictor
from cnnlab.models import Pretrained, load_pretrained
from cnnlab.study.layout import CONFIG_FILE, read_versioned
from cnnlab.study.stored import read_ended
from cnnlab.study.stored_model import load_model, shapes_of_variables
from cnnlab.training.weights import WEIGHTS_FILE, read_weights


def load(
    trial: str | Path | None = None, *, pretrained: str | Path | Pretrained | None = None
) -> Predictor:
    """A finished trial, WORKDIR/VARIANT/seed_N, or what `models.load_pretrained` takes or gives.

    A trial of a user's own model runs the code that is stored in it.
    """
    if trial is not None and pretrained is None:
        return _from_trial(Path(trial).expanduser().resolve())
    if trial is not None or pretrained is None:
        raise UserError("Give either a trial's folder or pretrained weights.")
    if isinstance(pretrained, Pretrained):
        return _from_weights(pretrained, type(pretrained.model).__name__)
    return _from_weights(load_pretrained(pretrained), str(pretrained))


def _from_trial(folder: Path) -> Predictor:
    record = read_versioned(folder / CONFIG_FILE) if (folder / CONFIG_FILE).is_file() else {}
    if not {"config", "data"} <= record.keys():
        raise UserError(f"{folder} is not a trial's folder. {_advice(folder)}")
    ended = read_ended(folder)
    if ended and ended.row["status"] == "diverged":
        raise UserError(f"The trial {folder} diverged, and has no weights worth using.")
    if not (folder / WEIGHTS_FILE).is_file():
        if ended and ended.row["status"] != "failed":
            raise UserError(
                f"{folder} has ended, but has no {WEIGHTS_FILE}. Either that was deleted, or "
                "this is a try at a learning rate, which keeps no weights."
            )
        raise UserError(
            f"The trial {folder} has not finished: it has no {WEIGHTS_FILE}. "
            "The study's command resumes it."
        )
    with blame(f"Cannot load {folder / 'preprocessing.npz'}"):
        preprocess = Preprocessing.load(folder / "preprocessing.npz")
    model = load_model(folder, record)
    with blame(f"Cannot rebuild the model of {folder}"):
        shapes = shapes_of_variables(model, preprocess.image_shape)
    return Predictor(
        model,
        read_weights(folder, shapes)[0],
        preprocess.image_shape,
        class_names=tuple(record["data"]["class_names"]),
        source=str(folder),
        preprocess=preprocess,
        framing=Framing(preprocess.stored_shape),
        dtype=record["config"]["dtype"],
    )


def _advice(folder: Path) -> str:
    if not folder.exists():
        return "It does not exist."
    patterns = (f"{'*/' * depth}seed_*/{CONFIG_FILE}" for depth in range(3))
    inside = sorted(path.parent for pattern in patterns for path in folder.glob(pattern))
    return f"Did you mean {inside[0]}?" if inside else "A study has them as VARIANT/seed_N."


def _from_weights(weights: Pretrained, source: str) -> Predictor:
    shape = (weights.image_size, weights.image_size, len(weights.mean))
    mean, std = np.array([weights.mean, weights.std], np.float32)
    return Predictor(
        weights.model,
        weights.variables,
        shape,
        class_names=weights.class_names,
        source=source,
        preprocess=Preprocessing(mean, std, shape, shape),
        framing=Framing(shape, weights.crop_fraction, weights.interpolation),
    )
