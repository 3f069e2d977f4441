"""Training one seed to its end, from wherever its folder left off, and scoring it."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cnnlab.files import to_json, write_arrays, write_atomically
from cnnlab.training import devices
from cnnlab.training.allocator import memory_kept
from cnnlab.training.checkpoints import Checkpoints
from cnnlab.training.interruption import deferred_interrupt
from cnnlab.training.parallel import replicate
from cnnlab.training.step import State
from cnnlab.training.trainer import Trainer
from cnnlab.training.weights import write_weights

SECONDS_BETWEEN_CHECKPOINTS = 60.0

OnProgress = Callable[[int, int, float], None]  # steps in all; steps just done, and their seconds


@dataclass
class History:
    """What is saved beside the state, so that a resumed trial neither loses nor repeats a row."""

    curves: list[dict[str, float]] = field(default_factory=list)
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    timed: dict[str, list[float]] = field(default_factory=dict)  # hardware: [images, seconds]

    def add_time(self, hardware: str, images: int, seconds: float) -> None:
        self.train_seconds += seconds
        before = self.timed.get(hardware, [0, 0.0])
        self.timed[hardware] = [before[0] + images, before[1] + seconds]

    def timings(self) -> dict[str, Any]:
        """The speed is that of the hardware that did most of the work."""
        hardware, (images, seconds) = max(self.timed.items(), key=lambda item: item[1][0])
        return {
            "compile_seconds": round(self.compile_seconds, 3),
            "train_seconds": round(self.train_seconds, 3),
            "images_per_second": round(images / seconds, 1),
            "hardware": hardware,
        }


def run_trial(trainer: Trainer, seed: int, folder: Path, on_progress: OnProgress) -> dict[str, Any]:
    """Returns the trial's status, test scores and timings."""
    with closing(Checkpoints(folder / "checkpoints")) as checkpoints:
        start = time.perf_counter()
        state, history = trainer.start(seed), History()
        trainer.compile(state)
        compile_seconds = time.perf_counter() - start
        if saved := checkpoints.restore(state):
            state, history = saved[0], History(**saved[1])
        history.compile_seconds += compile_seconds
        _write_curves(folder, history)
        write_arrays(folder / "preprocessing.npz", trainer.feed.preprocess.arrays())
        state, finite = _train(trainer, state, history, folder, checkpoints, on_progress)
        if finite:
            write_weights(folder, state.variables, asdict(history))
        scores = trainer.score(state.variables, "test") if finite else None
    checkpoints.keep_only_last()

    if scores is None or not np.isfinite(scores["loss"]).all():
        problem = f"The loss was not finite by step {int(state.step)}. Try a lower learning rate."
        return {"status": "diverged", "problem": problem, **history.timings()}
    write_arrays(folder / "test_scores.npz", scores)
    result = {"status": "ok", **_means("test", scores), "test_examples": len(scores["loss"])}
    guesses = np.unique(scores["prediction"])
    if len(guesses) == 1 and len(np.unique(trainer.dataset.test.labels)) > 1:
        problem = f"It calls every test image {trainer.dataset.class_names[guesses[0]]!r}."
        result |= {"status": "collapsed", "problem": problem}
    return result | history.timings()


def _train(
    trainer: Trainer,
    state: State,
    history: History,
    folder: Path,
    checkpoints: Checkpoints,
    on_progress: OnProgress,
) -> tuple[State, bool]:
    """The last state, and whether the loss stayed finite."""
    step, hardware, last_save = int(state.step), devices.hardware(), time.monotonic()
    with deferred_interrupt() as interrupted, memory_kept(trainer.step.host_bytes) as tidy:
        while step < trainer.steps and not interrupted.is_set():
            state, count, seconds = trainer.advance(state)
            step += count
            tidy()
            history.add_time(hardware, count * trainer.config.batch_size, seconds)
            on_progress(step, count, seconds)
            finite = math.isfinite(state.totals["loss"])
            if step % trainer.steps_per_epoch == 0 or step == trainer.steps or not finite:
                state = _end_epoch(trainer, state, history)
                _write_curves(folder, history)
            if not finite:
                return state, False
            overdue = time.monotonic() - last_save > SECONDS_BETWEEN_CHECKPOINTS
            if overdue or step == trainer.steps or interrupted.is_set():
                checkpoints.save(state, asdict(history))
                last_save = time.monotonic()
    return state, True


def _end_epoch(trainer: Trainer, state: State, history: History) -> State:
    """Add a row to the curves, and start the totals afresh. The test split has no part in this."""
    step, totals = int(state.step), jax.device_get(state.totals)
    steps = step - (history.curves[-1]["step"] if history.curves else 0)
    row = {"step": step, "epoch": round(step / trainer.steps_per_epoch, 4)}
    row |= {f"train_{name}": float(total) / steps for name, total in totals.items()}
    if trainer.dataset.validation is not None:
        row |= _means("validation", trainer.score(state.variables, "validation"))
    history.curves.append(row)
    return state._replace(totals=replicate(jax.tree.map(np.zeros_like, totals)))


def _means(split: str, scores: dict[str, np.ndarray]) -> dict[str, float]:
    names = (name for name in scores if name != "prediction")
    return {f"{split}_{name}": float(scores[name].mean(dtype=np.float64)) for name in names}


def _write_curves(folder: Path, history: History) -> None:
    write_atomically(folder / "metrics.jsonl", "".join(map(to_json, history.curves)))
