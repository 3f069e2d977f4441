"""Rows of small pictures with labels. They share one axes, since an axes for each is slow."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cnnlab.pages.figures import saved, styled
from cnnlab.terminal import printable

# In inches.
WIDTH, LABEL_WIDTH, GAP, LINE = 9.6, 1.5, 0.06, 0.14
CHARACTERS_PER_INCH = 15
MUTED, FRAME, BOX = "#5b636d", "#b9c0c8", "#00e5ff"
LARGEST_PIXELATED = 128  # a larger picture is smoothed to its cell


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        with styled():
            return saved(self, "png", dpi=100)


class Cell(NamedTuple):
    colours: np.ndarray  # (H, W, 3) from 0 to 1
    caption: str = ""
    box: tuple[slice, slice] | None = None  # of pixels, to outline


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell | None]  # None leaves a place empty


def sheet(rows: Sequence[Row], headings: Sequence[str] = (), largest: float = 1.9) -> Picture:
    """Each cell is a square of up to `largest` inches."""
    left = LABEL_WIDTH if any(row.label for row in rows) else GAP
    columns = max(len(row.cells) for row in rows)
    side = min(largest, (WIDTH - left) / columns - GAP)
    with styled():
        figure = Picture()
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()

        def write(text: str, x: float, y: float, width: float, **style: object) -> float:
            """Returns the height that it takes."""
            lines = _wrapped(text, width)
            axes.text(x, y, "\n".join(lines), {"size": 8, "ha": "center", "va": "top"} | style)
            return LINE * len(lines)

        starts = left + (side + GAP) * np.arange(columns)
        titles = zip(headings, starts, strict=False)
        top = GAP + max((write(text, x + side / 2, GAP, side) for text, x in titles), default=0)
        for label, cells in rows:
            write(label, left - 2 * GAP, top + side / 2, left - GAP, ha="right", va="center")
            below = 0.0
            for cell, x in zip(cells, starts, strict=False):
                if cell is not None:
                    _draw(axes, cell, x, top, side)
                if cell is not None and cell.caption:
                    place = x + side / 2, top + side + GAP / 2
                    below = max(below, write(cell.caption, *place, side, color=MUTED) + GAP)
            top += side + below + GAP
        axes.set(xlim=(0, starts[-1] + side + GAP), ylim=(top, 0))
        figure.set_size_inches(starts[-1] + side + GAP, top)
    return figure


def evenly(items: Sequence[str], most: int) -> list[str]:
    """At most that many, with the first and the last among them."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]


def _draw(axes: Axes, cell: Cell, left: float, top: float, side: float) -> None:
    height, width, _ = cell.colours.shape
    pixel = side / max(height, width)
    left, top = left + (side - width * pixel) / 2, top + (side - height * pixel) / 2
    axes.imshow(
        np.rint(255 * cell.colours.clip(0, 1)).astype(np.uint8),
        extent=(left, left + width * pixel, top + height * pixel, top),
        interpolation="none" if max(height, width) <= LARGEST_PIXELATED else "antialiased",
        aspect="auto",
    )

    def outline(rows: slice, columns: slice, colour: str, thickness: float) -> None:
        corner = left + columns.start * pixel, top + rows.start * pixel
        sides = (columns.stop - columns.start) * pixel, (rows.stop - rows.start) * pixel
        axes.add_patch(Rectangle(corner, *sides, fill=False, edgecolor=colour, linewidth=thickness))

    outline(slice(0, height), slice(0, width), FRAME, 0.5)  # or white would merge with the page
    if cell.box is not None:
        outline(*cell.box, BOX, 1.2)


def _wrapped(text: str, inches: float) -> list[str]:
    width = max(8, int(inches * CHARACTERS_PER_INCH))
    lines = (textwrap.wrap(printable(line), width, max_lines=3) for line in text.splitlines())
    return [part for line in lines for part in line]
