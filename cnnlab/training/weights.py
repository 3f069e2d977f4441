"""A trial's last weights: one NumPy file, which is all that it keeps of its state once finished."""

import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cnnlab.errors import UserError
from cnnlab.files import DamagedFile, read_arrays, write_arrays
from cnnlab.models.calling import Variables

WEIGHTS_FILE = Path("checkpoints", "weights.npz")  # within a trial's folder
RECORD = "record"  # a variable's name has a slash, so this is free


def by_path(variables: Variables) -> dict[str, Any]:
    """The arrays, by names such as "params/conv1_1/conv/kernel"."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(variables)
    }


def write_weights(trial: Path, variables: Variables, record: dict[str, Any]) -> None:
    (trial / WEIGHTS_FILE).parent.mkdir(exist_ok=True)
    arrays = by_path(jax.device_get(variables))
    write_arrays(trial / WEIGHTS_FILE, arrays | {RECORD: json.dumps(record).encode()})


def read_weights(trial: Path, like: Variables) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables, in the structure of `like` (shapes will do), and the record beside them."""
    stored, wanted = read_arrays(trial / WEIGHTS_FILE), by_path(like)
    record = json.loads(stored.pop(RECORD).item())
    shapes = [{name: array.shape for name, array in tree.items()} for tree in (stored, wanted)]
    if unequal := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise UserError(f"{trial / WEIGHTS_FILE} does not fit the model, at {unequal[0]}.")
    leaves = (_typed(stored[name], leaf.dtype) for name, leaf in wanted.items())
    return jax.tree.unflatten(jax.tree.structure(dict(like)), leaves), record


def check_weights(trial: Path) -> None:
    """Quickly, by the archive's last bytes. A user may delete the file to make room."""
    if (trial / WEIGHTS_FILE).exists() and not zipfile.is_zipfile(trial / WEIGHTS_FILE):
        raise DamagedFile(trial / WEIGHTS_FILE, "it is cut short")


def _typed(array: np.ndarray, dtype: Any) -> np.ndarray:
    """NumPy stores bfloat16 as plain bytes."""
    return array.view(dtype) if array.dtype.kind == "V" else array
