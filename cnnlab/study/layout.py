"""Where things lie in a study's folder, and the version of their format."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from cnnlab.errors import UserError
from cnnlab.files import read_json

FORMAT_VERSION = 1
STUDY_FILE, RESULTS_FILE, LOCK_FILE = "study.json", "results.csv", ".lock"
REPORT_FILE, REPORT_FOLDER, JOBS_FOLDER = "report.html", "report", ".jobs"
CONFIG_FILE, RESULT_FILE = "config.json", "result.json"
SEARCH_SEED = 2**31 - 1  # none of the study's own, or its luck would count twice


class Job(NamedTuple):
    """One training: a trial, or with `rate`, one try of a variant's search for a learning rate."""

    variant: str
    seed: int = SEARCH_SEED
    rate: float | None = None

    @property
    def folder(self) -> Path:
        own = f"seed_{self.seed}" if self.rate is None else f"search_{self.rate!r}"
        return Path(folder_name(self.variant), own)

    def __str__(self) -> str:
        own = f"seed {self.seed}" if self.rate is None else f"trying the rate {self.rate:g}"
        return f"{self.variant}, {own}"


def folder_name(name: str) -> str:
    """One path component for any text, on any system. Different names stay different."""
    taken = name.casefold() in (STUDY_FILE, RESULTS_FILE, REPORT_FILE, REPORT_FOLDER)
    unsafe = r'[\x00-\x1f/\\:*?"<>|%]|^[. ]|[. ]$' + ("|^." if taken else "")
    return re.sub(unsafe, lambda match: f"%{ord(match[0]):02X}", name)


def shared_files(workdir: Path) -> filelock.BaseFileLock:
    """The lock to hold while writing anything in `workdir` that is not one job's own."""
    return filelock.FileLock(workdir / LOCK_FILE)


def read_versioned(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {record['format_version']}, and this cnnlab reads up to "
            f"{FORMAT_VERSION}. Upgrade cnnlab."
        )
    return record
