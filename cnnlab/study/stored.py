"""A study as it lies on disk. Reading it needs neither JAX, the data nor the experiment's file."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cnnlab.errors import UserError
from cnnlab.files import DamagedFile, read_arrays, read_json
from cnnlab.study.layout import (
    CONFIG_FILE,
    RESULT_FILE,
    STUDY_FILE,
    Job,
    folder_name,
    read_versioned,
)
from cnnlab.study.looks import Looks, from_json

Row = dict[str, Any]

CHANGED = "This run changed that preset's"  # begins the last line of a note, if it did


@dataclass(frozen=True)
class StoredTrial:
    """One that has ended, well or not."""

    folder: Path
    row: Row

    @property
    def is_ok(self) -> bool:
        return self.row["status"] == "ok"

    @cached_property
    def record(self) -> dict[str, Any]:
        """config.json"""
        return read_versioned(self.folder / CONFIG_FILE)

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Of each test image. Only a trial that is ok or collapsed has them, and the mistakes."""
        return read_arrays(self.folder / "test_scores.npz")

    @cached_property
    def mistakes(self) -> dict[str, np.ndarray]:
        """The worst, as "examples" (their places in the test set) and "pictures"."""
        return read_arrays(self.folder / "mistakes.npz")

    @cached_property
    def curves(self) -> list[Row]:
        path = self.folder / "metrics.jsonl"
        try:
            return [json.loads(line) for line in path.read_bytes().splitlines()]
        except (ValueError, FileNotFoundError) as error:
            raise DamagedFile(path, error) from error


@dataclass(frozen=True)
class StoredVariant:
    name: str
    config: dict[str, Any]  # by dotted key
    params: int
    macs: int
    rates: list[float]  # the peak learning rates: of several, the best is searched for
    matched_to: str | None  # the variant whose config["match"] its width was fitted to
    seeds: int  # that were last asked for
    trials: list[StoredTrial]  # by seed
    search: dict[float, Row]  # the tries that have ended, by rate

    @property
    def ok(self) -> list[StoredTrial]:
        return [trial for trial in self.trials if trial.is_ok]

    @property
    def begun(self) -> list[StoredTrial]:
        """Those that have a record. A cluster's task can fail before it writes one."""
        return [trial for trial in self.trials if (trial.folder / CONFIG_FILE).exists()]

    @property
    def waiting(self) -> int:
        return len(set(range(self.seeds)) - {trial.row["seed"] for trial in self.trials})

    @property
    def rate(self) -> float | None:
        """The learning rate of its trials, once that is known."""
        if len(self.rates) == 1:
            return self.rates[0]
        tried = [row for row in self.search.values() if row["status"] != "failed"]
        best = _best_rate(self.search) if tried and len(tried) == len(self.rates) else None
        # A rate that is in use stands, even if the search was made again on other hardware.
        trained = (trial.row for trial in self.trials if trial.row["status"] != "failed")
        return next(trained, {}).get("learning_rate", best)


@dataclass(frozen=True)
class Study:
    path: Path
    experiment: str
    question: str
    preset: str | None
    note: str
    commands: list[str]  # that made it, in order
    comparisons: list[tuple[str, str]]  # (variant, reference), of the variants that are here
    comparisons_in_all: int  # that the experiment has, so also those that may be run later
    margins: dict[str, float]  # by measure
    looks: Looks
    factors: dict[str, list[str]]  # the levels of each factor, if the variants are a grid
    published: dict[str, Any] | None  # "source", and "errors" in percent by variant
    variants: dict[str, StoredVariant]

    @property
    def rows(self) -> list[Row]:
        return [trial.row for variant in self.variants.values() for trial in variant.trials]


def read_study(workdir: str | Path, strictly: bool = False) -> Study:
    path = Path(workdir).expanduser().resolve()
    if not (path / STUDY_FILE).is_file():
        inside = sorted(path.glob(f"*/{STUDY_FILE}")) or [
            above / STUDY_FILE for above in path.parents[:2] if (above / STUDY_FILE).is_file()
        ]
        hint = f" Did you mean {inside[0].parent}?" if inside else ""
        raise UserError(f"{path} holds no study: it has no {STUDY_FILE}.{hint}")
    record = read_versioned(path / STUDY_FILE)
    variants = {
        name: _variant(path, name, facts, strictly) for name, facts in record["variants"].items()
    }
    pairs = [(a, b) for a, b in record["comparisons"] if a in variants and b in variants]
    plain = (
        "experiment",
        "question",
        "preset",
        "note",
        "commands",
        "margins",
        "factors",
        "published",
    )
    return Study(
        path,
        **{key: record[key] for key in plain},
        comparisons=pairs,
        comparisons_in_all=len(record["comparisons"]),
        looks=from_json(record["looks"]),
        variants=variants,
    )


def read_ended(folder: Path, strictly: bool = False) -> StoredTrial | None:
    """None if it has not ended. Unless `strictly`, a damaged result counts as that too."""
    try:
        return StoredTrial(folder, read_json(folder / RESULT_FILE))
    except FileNotFoundError:
        return None
    except DamagedFile:
        if strictly:
            raise
        return None


def _best_rate(search: dict[float, Row]) -> float:
    """By validation accuracy, then loss. If none was ok, the lowest has the best chance."""
    ok = {rate: row for rate, row in search.items() if row["status"] == "ok"}
    scores = {
        rate: (row["validation_accuracy"], -row["validation_loss"]) for rate, row in ok.items()
    }
    return max(scores, key=scores.__getitem__, default=min(search))


def _variant(workdir: Path, name: str, facts: dict[str, Any], strictly: bool) -> StoredVariant:
    read = partial(read_ended, strictly=strictly)
    ended = filter(None, map(read, (workdir / folder_name(name)).glob("seed_*/")))
    tries = {rate: read(workdir / Job(name, rate=rate).folder) for rate in facts["rates"]}
    return StoredVariant(
        name,
        **facts,
        trials=sorted(ended, key=lambda trial: trial.row["seed"]),
        search={rate: tried.row for rate, tried in tries.items() if tried},
    )
