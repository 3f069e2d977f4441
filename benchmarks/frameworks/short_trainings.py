"""Six seeded steps through cnnlab, which should end alike on every platform."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from cnnlab.study.request import Request
from cnnlab.training import parallel, platforms
from cnnlab.training.step import State
from cnnlab.training.weights import by_path
from frameworks.with_cnnlab import advanced, planned

SHORT = {"train_examples": 96, "batch_size": 32, "epochs": 2}

Outcome = dict[str, dict[str, np.ndarray]]  # each measure's arrays, by name


def train(
    experiment: str, overrides: dict[str, Any], data: Path, dtypes: list[str], looping: bool
) -> dict[str, Outcome]:
    """By dtype. With `looping` the CPU, too, runs the loops that are meant for accelerators."""
    platforms.start(None)
    if looping:
        parallel.loops_are_fast = lambda: True
    preset, variants = ("standard", ("max",)) if experiment == "speedrun" else (None, None)
    outcomes = {}
    for dtype in dtypes:
        settings = SHORT | overrides | {"dataset": data, "dtype": dtype}
        with jax.default_matmul_precision("highest" if dtype == "float32" else None):
            outcomes[dtype] = _outcome(Request(experiment, preset, variants, 1, settings))
    return outcomes


def _outcome(request: Request) -> Outcome:
    _, trainer = planned(request)
    state = trainer.start(0)
    trainer.compile(state)  # or its seconds would keep the trainer to one step a call
    # Muon's first step rescales the kernels by so much that a lost gradient would not show.
    state, taken, _ = trainer.advance(state)
    before = _weights(state)
    state = advanced(trainer, state, trainer.steps - taken)
    return {
        "weights": {name: after - before[name] for name, after in _weights(state).items()},
        "training loss": {"sum": np.array(state.totals["loss"])},
        "test losses": {"each": trainer.score(state.variables, "test")["loss"]},
    }


def _weights(state: State) -> dict[str, np.ndarray]:
    return jax.tree.map(np.array, by_path(state.variables["params"]))
