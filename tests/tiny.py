"""Data and models that train in an instant."""

import csv
import dataclasses
import json

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import unflatten_dict

import cnnlab
from cnnlab import Config, Experiment, Optimizer
from cnnlab.data import from_arrays


def arrays(train=48, test=18, size=8, seed=0):
    """Three classes, each brighter in its own colour."""
    generator = np.random.default_rng(seed)

    def split(count):
        labels = np.arange(count) % 3
        noise = generator.integers(0, 128, (count, size, size, 3))
        return (noise + 100 * np.eye(3)[labels][:, None, None]).astype(np.uint8), labels

    return dict(
        zip(("x_train", "y_train", "x_test", "y_test"), split(train) + split(test), strict=True)
    )


class Linear(nn.Module):
    num_classes: int = 0

    @nn.compact
    def __call__(self, images):
        return nn.Dense(self.num_classes, name="dense")(images.mean((1, 2)))


class PlainFlax(nn.Module):
    """As a user writes it, with no thought of devices."""

    num_classes: int = 0
    features: int = 4

    @nn.compact
    def __call__(self, images, train):
        x = nn.Conv(self.features, (3, 3), use_bias=False, name="conv")(images)
        x = nn.tanh(nn.BatchNorm(use_running_average=not train, momentum=0.5, name="norm")(x))
        x = nn.Dropout(0.3)(x, deterministic=not train)
        x = nn.Dropout(0.2, broadcast_dims=(1, 2), deterministic=not train)(x)
        return nn.Dense(self.num_classes, name="dense")(x.mean((1, 2)))


def config(**changes):
    data, optimizer = from_arrays(**arrays()), Optimizer("sgd", 0.1)
    base = Config(Linear(), data, optimizer, epochs=2, batch_size=8, augment=())
    return dataclasses.replace(base, **changes)


def train(workdir, **changes):
    """One trial. Returns its row."""
    return run(Experiment(config(**changes)), workdir=workdir, quiet=True).rows[0]


def saved_state(workdir, trial="base/seed_0"):
    """A finished trial's last weights, read by NumPy alone, or else Orbax's newest checkpoint."""
    folder = workdir / trial / "checkpoints"
    if (folder / "weights.npz").exists():
        arrays = dict(np.load(folder / "weights.npz"))
        step = json.loads(arrays.pop("record").item())["curves"][-1]["step"]
        return {"step": step, "variables": unflatten_dict(arrays, sep="/")}
    import orbax.checkpoint as ocp

    last = max(int(step.name) for step in folder.iterdir() if step.name.isdecimal())
    return ocp.StandardCheckpointer().restore(folder / str(last) / "state")


def run(experiment, **options):
    """Without the report, which takes longer than these trainings."""
    return cnnlab.run(experiment, **{"report": False, **options})


def assert_same(first, second, tolerance=0.0):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance), first, second
    )


def contents(workdir):
    """Everything in a study's folder that must not depend on how it was run, by path."""
    found = {}
    for path in workdir.rglob("*"):
        name = str(path.relative_to(workdir))
        if path.suffix == ".npz":
            found[name] = {k: v.tobytes() for k, v in np.load(path).items() if k != "record"}
        elif path.name == "result.json":
            found[name] = _untimed(json.loads(path.read_text()))
        elif path.name == "results.csv":
            found[name] = [_untimed(row) for row in csv.DictReader(path.read_text().splitlines())]
        elif path.name == "metrics.jsonl":
            found[name] = path.read_text()
        elif path.is_file() and path.name != ".lock" and not name.startswith(".jobs"):
            found[name] = "present"
    return found


def _untimed(row):
    return {key: value for key, value in row.items() if "second" not in key}
