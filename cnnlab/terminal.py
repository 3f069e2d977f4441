"""Printing in which users' text stays text, and nothing is cut off."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def make_console(quiet: bool = False) -> Console:
    # Without force_jupyter=False a notebook gets a separate HTML block for each line.
    return Console(
        markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False, quiet=quiet
    )


def print_table(console: Console, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is set left and the others right, at whatever width they need."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(Text, row))
    table.width = console.measure(table, options=console.options.update(width=10_000)).maximum
    console.print(table)


def printable(text: str) -> str:
    """With escapes for control characters, and for a file name's bytes that are not text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)
