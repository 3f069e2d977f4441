"""Training one seed to its end, from wherever its folder left off, and scoring it."""

import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np
from absl import logging

from cnnlab.files import DamagedFile, to_json, write_arrays, write_atomically
from cnnlab.models.calling import Variables
from cnnlab.training import devices, hosts
from cnnlab.training.allocator import memory_kept
from cnnlab.training.checkpoints import Checkpoints, discard_checkpoints
from cnnlab.training.evaluation import evaluate, validate
from cnnlab.training.interruption import deferred_interrupt
from cnnlab.training.parallel import replicate
from cnnlab.training.step import State
from cnnlab.training.trainer import Trainer
from cnnlab.training.weights import WEIGHTS_FILE, read_weights, write_weights

SECONDS_BETWEEN_CHECKPOINTS = 60.0
SECONDS_BETWEEN_CHARTS = 1.0  # on an accelerator, an epoch can be shorter than a write to disk
MOST_TIME_SAVING = 0.01  # where saves are slower than this share of the time, they become rarer

Curves = list[dict[str, float]]


class Watcher(Protocol):
    def stepped(self, step: int, count: int, seconds: float) -> None:
        """The steps in all; the steps just done, and their seconds."""

    def charted(self, curves: Curves) -> None:
        """All the rows so far."""


@dataclass
class History:
    """What is saved beside the state, so that a resumed trial neither loses nor repeats a row."""

    curves: Curves = field(default_factory=list)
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


def run_trial(trainer: Trainer, seed: int, folder: Path, watcher: Watcher) -> dict[str, Any]:
    """Returns the trial's status, test scores and timings."""
    start = time.perf_counter()
    state = trainer.start(seed)
    trainer.compile(state)
    history = History(compile_seconds=time.perf_counter() - start)
    hosts.on_first(write_arrays)(folder / "preprocessing.npz", trainer.feed.preprocess.arrays())
    variables: Variables | None
    if trained := _trained_already(folder, state.variables):
        variables, history = replicate(trained[0]), History(**trained[1])
        _chart(folder, history, watcher)
    else:
        variables, history = _train(trainer, state, history, folder, watcher)
    hosts.on_first(discard_checkpoints)(folder)

    if variables is None or (result := evaluate(trainer, seed, variables, folder)) is None:
        epoch = math.ceil(history.curves[-1]["epoch"])
        problem = f"The loss was not finite in epoch {epoch}. Try a lower learning rate."
        result = {"status": "diverged", "problem": problem}
    return result | history.timings()


@hosts.on_first
def _trained_already(folder: Path, like: Variables) -> tuple[Variables, dict[str, Any]] | None:
    try:
        return read_weights(folder, like) if (folder / WEIGHTS_FILE).exists() else None
    except DamagedFile as error:
        logging.warning("%s The trial is trained again.", error)
        return None


def _train(
    trainer: Trainer, state: State, history: History, folder: Path, watcher: Watcher
) -> tuple[Variables | None, History]:
    """The last weights, or None if the loss did not stay finite."""
    with (
        deferred_interrupt() as interrupted,
        closing(Checkpoints(folder)) as checkpoints,
        memory_kept(trainer.step.host_bytes) as tidy,
    ):
        if saved := checkpoints.restore(state):
            compile_seconds, state, history = history.compile_seconds, saved[0], History(**saved[1])
            history.compile_seconds += compile_seconds
        _chart(folder, history, watcher)
        step, hardware = int(state.step), devices.hardware()
        next_save = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        charted, next_chart = len(history.curves), 0.0
        while step < trainer.steps:
            state, count, seconds = trainer.advance(state)
            step += count
            tidy()
            history.add_time(hardware, count * trainer.config.batch_size, seconds)
            watcher.stepped(step, count, seconds)
            if not math.isfinite(state.totals["loss"]):
                history.curves.append(_epoch_row(trainer, step) | {"train_loss": math.nan})
                _chart(folder, history, watcher)
                return None, history
            if step % trainer.steps_per_epoch == 0 or step == trainer.steps:
                state = _end_epoch(trainer, state, history)

            now = time.monotonic()
            wishes = [interrupted.is_set(), now > next_save, now > next_chart]
            stop, due, is_stale = hosts.gathered(np.array(wishes)).any(0)
            if len(history.curves) > charted and (is_stale or stop or step == trainer.steps):
                _chart(folder, history, watcher)
                charted, next_chart = len(history.curves), now + SECONDS_BETWEEN_CHARTS
            if (stop or due) and step < trainer.steps:
                checkpoints.save(state, asdict(history))
                next_save = now + seconds_between_saves(time.monotonic() - now)
            if stop:
                interrupted.set()  # the signal may have reached another host only
                break
        if step == trainer.steps:
            hosts.on_first(write_weights)(folder, state.variables, asdict(history))
    return state.variables, history


def seconds_between_saves(held_up: float) -> float:
    """After a save that held training up for that many seconds."""
    usual = SECONDS_BETWEEN_CHECKPOINTS
    return min(max(usual, held_up / MOST_TIME_SAVING), 10 * usual)


def _end_epoch(trainer: Trainer, state: State, history: History) -> State:
    """Add a row to the curves, and start the totals afresh. The test split has no part in this."""
    step, totals = int(state.step), jax.device_get(state.totals)
    steps = step - (history.curves[-1]["step"] if history.curves else 0)
    row = _epoch_row(trainer, step)
    row |= {f"train_{name}": float(total) / steps for name, total in totals.items()}
    if trainer.dataset.validation is not None:
        row |= validate(trainer, state.variables)
    history.curves.append(row)
    return state._replace(totals=replicate(jax.tree.map(np.zeros_like, totals)))


def _epoch_row(trainer: Trainer, step: int) -> dict[str, float]:
    """At the end of `step`'s epoch, for the step at which the host looks depends on timing."""
    end = min(math.ceil(step / trainer.steps_per_epoch) * trainer.steps_per_epoch, trainer.steps)
    return {"step": end, "epoch": round(end / trainer.steps_per_epoch, 4)}


@hosts.on_first
def _chart(folder: Path, history: History, watcher: Watcher) -> None:
    write_atomically(folder / "metrics.jsonl", "".join(map(to_json, history.curves)))
    watcher.charted(history.curves)
