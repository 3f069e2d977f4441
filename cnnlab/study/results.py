"""A study's rows, one per trial, as Python values and as CSV."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnnlab.files import as_cell, write_atomically
from cnnlab.study.findings import Comparison
from cnnlab.study.layout import RESULTS_FILE
from cnnlab.study.stored import Row, Study

FIRST_COLUMNS = ("variant", "seed", "status", "test_accuracy", "test_loss", "test_examples")
LAST_COLUMNS = (
    *("params", "macs", "learning_rate", "compile_seconds", "train_seconds", "images_per_second"),
    *("hardware", "dtype", "problem"),
)


@dataclass(frozen=True)
class Results:
    """`rows` have the columns of results.csv; `pandas.DataFrame(results.rows)` takes them."""

    workdir: Path
    rows: list[Row]
    comparisons: list[Comparison] = field(default_factory=list)  # by measure, accuracy first
    report: Path | None = None

    def of(self, variant: str, column: str = "test_accuracy") -> list[Any]:
        """One column, over the variant's trials whose status is "ok"."""
        rows = (row for row in self.rows if row["variant"] == variant and row["status"] == "ok")
        return [row[column] for row in rows]

    def _repr_html_(self) -> str | None:
        """A notebook shows the report."""
        from cnnlab.pages.html import framed

        return framed(self.report.read_text("utf-8")) if self.report else None


def complete(rows: list[Row]) -> list[Row]:
    """The same columns in every row, with None where a trial has no value."""
    columns = _columns(rows)
    return [{column: row.get(column) for column in columns} for row in rows]


def write_csv(study: Study) -> None:
    """The caller holds the lock on the study's shared files."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_columns(study.rows))
    writer.writerows(map(as_cell, row.values()) for row in complete(study.rows))
    write_atomically(study.path / RESULTS_FILE, text.getvalue())


def _columns(rows: list[Row]) -> list[str]:
    own = (column for row in rows for column in row if column not in LAST_COLUMNS)
    return list(dict.fromkeys([*FIRST_COLUMNS, *own, *LAST_COLUMNS]))
