"""Training, in this process, the jobs of a study that are neither finished nor someone else's."""

import shutil
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from absl import logging
from rich.console import Console

from cnnlab.data import preprocessing
from cnnlab.study.layout import Job
from cnnlab.study.plan import Input
from cnnlab.study.progress import Progress
from cnnlab.study.stored import Row
from cnnlab.study.tensorboard import Board
from cnnlab.study.workdir import Workdir
from cnnlab.training import hosts
from cnnlab.training.failures import explain_failure
from cnnlab.training.feed import Feed
from cnnlab.training.resident import Resident
from cnnlab.training.streamed import Streamed
from cnnlab.training.trainer import Trainer
from cnnlab.training.trial import Curves, run_trial

SECONDS_BETWEEN_TABLES = 10.0  # results.csv takes a reading of every trial


class Worker:
    def __init__(self, home: Workdir, console: Console, tensorboard: bool) -> None:
        self._home, self._console, self._tensorboard = home, console, tensorboard
        self._feed = cache(self._place)
        self._searched_rate = cache(home.searched_rate)
        self._trainer = lru_cache(len(home.plan.variants))(self._make_trainer)
        self._next_table = 0.0

    def work(self, jobs: list[Job]) -> None:
        """Returns when all have ended. Searches come first in `jobs`, as trials depend on them."""
        waiting = self._home.unfinished(jobs)
        progress = Progress(self._console, self._home.plan, waiting)
        try:
            for searching in (True, False):
                stage = [job for job in waiting if (job.rate is not None) == searching]
                for job in [job for job in stage if not self._take(job, progress, wait=False)]:
                    progress.waiting_for(job)
                    self._take(job, progress, wait=True)
        except KeyboardInterrupt:
            if hosts.is_alone():
                with suppress(OSError):
                    self._home.write_results()
            raise
        self._home.write_results()

    def _take(self, job: Job, progress: Progress, wait: bool) -> bool:
        """False if another launcher has the job."""
        with self._home.claim(job, wait) as is_ours:
            if not is_ours:
                return False
            row = self._run(job, progress) if self._home.unfinished([job]) else None
            progress.finished(job, row)
            if row:
                self._home.end(job, row)
        if hosts.gathered(time.monotonic() > self._next_table).any():
            self._home.write_results()
            self._next_table = time.monotonic() + SECONDS_BETWEEN_TABLES
        return True

    def _run(self, job: Job, progress: Progress) -> Row:
        home, variant = self._home, self._home.plan.variants[job.variant]
        home.begin(job)
        folder, dtype = home.path / job.folder, variant.config.dtype or home.default_dtype()
        row = home.plan.row(job) | {"dtype": dtype}
        with progress.training(job), ExitStack() as stack:
            board = stack.enter_context(closing(Board(folder))) if self._tensorboard else None
            try:
                row["learning_rate"] = rate = self._rate(job)
                trainer = self._trainer(job.variant, rate, dtype, job.rate is not None)
                row |= run_trial(trainer, job.seed, folder, _Watcher(progress, board))
            except Exception as error:  # one trial's fault must not cost the others
                if not hosts.is_alone():
                    raise  # the other hosts may be in mid-step, and could not follow
                logging.info("%s failed:", job, exc_info=True)
                row |= {"status": "failed", "problem": explain_failure(error, variant.config)}
        if job.rate is None:
            return row
        if row["status"] != "failed":
            hosts.on_first(shutil.rmtree)(folder / "checkpoints", ignore_errors=True)
        return {key.replace("test_", "validation_", 1): value for key, value in row.items()}

    def _rate(self, job: Job) -> float | None:
        variant = self._home.plan.variants[job.variant]
        if job.rate is not None:
            return job.rate
        if variant.rates_to_try:
            return self._searched_rate(job.variant)
        return next(iter(variant.config.optimizer.candidates), None)

    def _make_trainer(self, name: str, rate: float | None, dtype: str, searching: bool) -> Trainer:
        variant = self._home.plan.variants[name]
        optimizer = replace(variant.config.optimizer, learning_rate=rate)
        config = replace(variant.config, optimizer=optimizer, dtype=dtype)  # type: ignore[arg-type]
        fed, weights = variant.input(searching), variant.pretrained and variant.pretrained.variables
        return Trainer(config, fed.dataset, self._feed(fed), weights or None)

    def _place(self, fed: Input) -> Feed:
        dataset, method, known = fed
        preprocess = preprocessing.fit(method, dataset.train.images, known, dataset.image_shape)
        return (Streamed if fed in self._home.plan.streamed else Resident).place(
            dataset, preprocess
        )


class _Watcher(NamedTuple):
    progress: Progress
    board: Board | None

    def stepped(self, step: int, count: int, seconds: float) -> None:
        self.progress.stepped(step, count, seconds)

    def charted(self, curves: Curves) -> None:
        if self.board:
            self.board.show(curves)
