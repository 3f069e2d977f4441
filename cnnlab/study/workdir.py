"""A study's folder: which one it is, that it holds one config only, and who may write what."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import filelock
from absl import logging

from cnnlab.errors import UserError
from cnnlab.files import DamagedFile, write_atomically, write_json
from cnnlab.folders import runs_dir
from cnnlab.study import records
from cnnlab.study.layout import (
    CONFIG_FILE,
    LOCK_FILE,
    RESULT_FILE,
    RESULTS_FILE,
    STUDY_FILE,
    Job,
    folder_name,
    read_versioned,
    shared_files,
)
from cnnlab.study.plan import Plan
from cnnlab.study.results import write_csv
from cnnlab.study.stored import Row, read_ended, read_study
from cnnlab.study.stored_model import model_files, store_examples
from cnnlab.training import devices
from cnnlab.training.hosts import on_first
from cnnlab.training.weights import check_weights


class Workdir:
    """The folder `path`, as the home of `plan`. Making this object writes nothing.

    Any number of launchers may share it. Each job has a lock, and the shared files have another.
    The system drops a lock when its process ends, however that happens.
    """

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        self._reported: set[str] = set()
        self._code_files = cache(self._make_code_files)

    @staticmethod
    def choose(path: str | Path | None, plan: Plan) -> "Workdir":
        """The folder at `path`, or else the first under the runs folder that suits the plan."""
        return Workdir(_choose_path(path, plan), plan)

    @on_first
    def default_dtype(self) -> Any:
        """The one that the study began with, whatever the hardware is now."""
        return self._study().get("default_dtype") or devices.default_dtype()

    def check(self) -> None:
        if self.path.is_file():
            raise UserError(f"The workdir {self.path} is a file, not a folder.")
        is_study = self._study() or any(self.path.glob(f"*/seed_*/{RESULT_FILE}"))
        if (self.path / RESULTS_FILE).exists() and not is_study:
            raise UserError(f"{self.path} holds a {RESULTS_FILE} but no study. Use another folder.")
        self._refuse(self.differences())

    def differences(self) -> list[str]:
        if (study := self._study()) and (lines := self.plan.base.differences(study["config"])):
            return lines
        # Those that are not chosen count too, since the chosen ones are compared with them.
        each = (self._differences(name) for name in self.plan.experiment.variants)
        return sorted(set().union(*each))

    @on_first
    def open(self) -> None:
        """Note the plan in the folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        with shared_files(self.path):
            self.check()  # another launcher may have been here since the folder was chosen
            before = self._study()
            variants = read_study(self.path).variants if before else {}
            done = {name: len(variant.trials) for name, variant in variants.items()}
            write_json(self.path / STUDY_FILE, records.study_record(self.plan, before, done))

    @contextmanager
    def claim(self, job: Job, wait: bool) -> Iterator[bool]:
        """Whether this process has the job to itself, for the length of the block."""
        lock = filelock.FileLock(self.path / job.folder / LOCK_FILE)
        try:
            yield _acquire(lock, wait)
        finally:
            lock.release()

    @on_first
    def begin(self, job: Job) -> None:
        folder, variant = self.path / job.folder, self.plan.variants[job.variant]
        with shared_files(self.path):
            study, dtype = self._study(), self.default_dtype()
            # Until a variant is begun, another launcher may give its name to another config.
            lines = variant.identity.differences(study["variants"][job.variant]["config"])
            self._refuse([f"{line} (variant {job.variant!r})" for line in lines])
            if study["default_dtype"] is None:
                write_json(self.path / STUDY_FILE, study | {"default_dtype": dtype})
            (folder / RESULT_FILE).unlink(missing_ok=True)  # of a failure, now tried again
            if not (folder / CONFIG_FILE).exists():
                if job.rate is None:
                    for name, content in self._code_files(job.variant).items():
                        write_atomically(folder / name, content)
                    store_examples(folder, variant.dataset)
                write_json(folder / CONFIG_FILE, records.trial_record(self.plan, job, dtype))

    @on_first
    def end(self, job: Job, row: Row) -> None:
        write_json(self.path / job.folder / RESULT_FILE, row)

    @on_first
    def result(self, job: Job) -> Row | None:
        ended = read_ended(self.path / job.folder)
        return ended.row if ended else None

    @on_first
    def searched_rate(self, name: str) -> float:
        if (rate := read_study(self.path).variants[name].rate) is None:
            raise UserError("Its search for a learning rate failed.")
        return rate

    @on_first
    def unfinished(self, jobs: list[Job]) -> list[Job]:
        """A job that failed is tried again, and one with damaged results is scored again."""
        return [job for job in jobs if not self._is_finished(job)]

    @on_first
    def write_results(self) -> None:
        with shared_files(self.path):
            write_csv(read_study(self.path))

    def _make_code_files(self, name: str) -> dict[str, str | bytes]:
        """The same in each of the variant's trials."""
        variant, source = self.plan.variants[name], self.plan.experiment.source
        files = model_files(variant.config, variant.dataset.image_shape)
        return files | ({"experiment.py": source} if source else {})

    def _is_finished(self, job: Job) -> bool:
        try:
            trial = read_ended(self.path / job.folder, strictly=True)
            if trial and job.rate is None and trial.row["status"] in ("ok", "collapsed"):
                _ = trial.scores, trial.mistakes, trial.curves
                check_weights(trial.folder)
        except DamagedFile as error:
            if str(error) not in self._reported:
                self._reported.add(str(error))
                logging.warning("%s It will be made again.", error)
            return False
        return trial is not None and trial.row["status"] != "failed"

    def _study(self) -> dict[str, Any]:
        path = self.path / STUDY_FILE
        advice = "Delete it and give this folder as --workdir: the trials are kept."
        return _read(path, advice) if path.is_file() else {}

    def _differences(self, name: str) -> set[str]:
        if not (configs := list((self.path / folder_name(name)).glob(f"*/{CONFIG_FILE}"))):
            return set()
        identity = self.plan.variant(name).identity.with_default_dtype(self.default_dtype())
        advice = "Restore it from a backup, or delete its folder to train that trial again."
        lines = (identity.differences(_read(path, advice)["config"]) for path in configs)
        return {f"{line} (variant {name!r})" for some in lines for line in some}

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            raise UserError(
                f"{self.path} holds a study with a different config, and was left as it is:\n  "
                + "\n  ".join(differences)
                + "\nUse another --workdir, or none to get a new folder."
            )


@on_first
def _choose_path(path: str | Path | None, plan: Plan) -> Path:
    if path is not None:
        workdir = Workdir(Path(path).expanduser().resolve(), plan)
        workdir.check()
        return workdir.path
    parts = plan.experiment.name, plan.preset_name, plan.base.digest
    name = folder_name("-".join(filter(None, parts)))
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    paths = (runs_dir() / name for name in names)
    return next(path for path in paths if not Workdir(path, plan).differences())


@on_first
def _acquire(lock: filelock.BaseFileLock, wait: bool) -> bool:
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        return False
    return True


def _read(path: Path, advice: str) -> dict[str, Any]:
    try:
        return read_versioned(path)
    except DamagedFile as error:
        raise UserError(f"{error} {advice}") from error
