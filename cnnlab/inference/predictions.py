"""The likeliest classes of many files, as lines of text and as CSV."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from cnnlab.errors import UserError
from cnnlab.files import as_cell, write_atomically
from cnnlab.terminal import printable

FIRST_COLUMNS = ("path", "label", "probability")


class Prediction(NamedTuple):
    path: str
    guesses: list[tuple[str, float]]  # label and probability, the likeliest first

    @staticmethod
    def of(path: str, probabilities: np.ndarray, names: Sequence[str], top: int) -> "Prediction":
        best = np.argsort(-probabilities, kind="stable")[:top]
        return Prediction(path, [(names[number], float(probabilities[number])) for number in best])


def table_lines(predictions: Sequence[Prediction]) -> Iterator[str]:
    """Plain padding, since `rich` takes a minute for the rows of a large folder."""
    rows = [_columns(predictions)] + [
        [printable(path), *(cell for name, p in guesses for cell in (printable(name), f"{p:.1%}"))]
        for path, guesses in predictions
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(
            gap + cell if place and place % 2 == 0 else cell + gap
            for place, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )


def check_csv_path(path: Path) -> None:
    """Only earlier predictions are replaced: `--csv *.jpg` must not cost the first photograph."""
    header = ",".join(FIRST_COLUMNS).encode()
    if path.exists():
        if not path.is_file():
            raise UserError(f"--csv needs the name of a file to write, and {path} is not a file.")
        with path.open("rb") as file:
            if file.read(len(header)) not in (b"", header):
                raise UserError(f"{path} exists and holds no predictions. Give --csv another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_csv(path: Path, predictions: Sequence[Prediction]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_columns(predictions))
    writer.writerows(
        [as_cell(file), *(cell for name, p in guesses for cell in (as_cell(name), f"{p:.6g}"))]
        for file, guesses in predictions
    )
    # Through a link, rather than in its place.
    write_atomically(path.resolve(), text.getvalue().encode(errors="backslashreplace"))


def _columns(predictions: Sequence[Prediction]) -> list[str]:
    ranks = range(2, len(predictions[0].guesses) + 1)
    return [*FIRST_COLUMNS, *(f"{name}_{rank}" for rank in ranks for name in FIRST_COLUMNS[1:])]
