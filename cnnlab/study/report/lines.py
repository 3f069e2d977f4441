"""Charts with a line for each variant. Many variants are spread over several."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cnnlab.study.report import drawing
from cnnlab.study.report.blocks import Name
from cnnlab.study.stored import Study

MOST_LINES = 6
MOST_MARKED = 16  # a line with more points has markers on a few only
WIDTH, HEIGHT = 4.7, 2.7  # inches: two fit across the page, and one on a phone
LEGEND_ROW, LEGEND_KEY = 0.19, 0.55
CHARTS_IN_VIEW = 8


class Line(NamedTuple):
    """A mean, with the lowest and highest of the seeds. All are NaN where no seed has a value."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def through(points: Iterable[tuple[float, float | None]]) -> "Line":
        at: dict[float, list[float]] = defaultdict(list)
        for x, y in points:
            at[x] += [] if y is None else [y]
        filled = ((x, at[x] or [math.nan]) for x in sorted(at))
        rows = [(x, sum(ys) / len(ys), min(ys), max(ys)) for x, ys in filled]
        return Line(*np.array(rows, float).reshape(-1, 4).T)

    @property
    def points(self) -> int:
        return int(np.isfinite(self.mean).sum())


class Group(NamedTuple):
    """The variants that share a chart. Their order gives their colours."""

    variants: list[str]
    suffix: Name  # of the chart's files


def groups(study: Study) -> list[Group]:
    """Few enough to tell apart, and each variant together with its reference."""
    if len(study.variants) <= len(drawing.COLOURS):
        return [Group(list(study.variants), ())]
    compared = defaultdict(list)
    for variant, reference in study.comparisons:
        compared[reference].append(variant)
    families = [
        [reference, *part]
        for reference, variants in compared.items()
        for part in _even_parts(variants, MOST_LINES - 1)
    ]
    placed = {name for family in families for name in family}
    families += [[name] for name in study.variants if name not in placed]
    packed: list[list[str]] = [[]]
    for family in families:
        if len(joined := list(dict.fromkeys(packed[-1] + family))) <= MOST_LINES:
            packed[-1] = joined
        else:
            packed.append(family)
    return [Group(names, (str(number),)) for number, names in enumerate(packed, 1)]


def line_figure(
    group: Group, lines: Mapping[str, Line], x_label: str, y_label: str, may_be_log: bool = False
) -> tuple[Figure, Axes]:
    """`lines` may have the other groups' too, so that all get the same kind of axis."""
    labels = [drawing.label(name) for name in group.variants if name in lines]
    entry = drawing.inches(labels) + LEGEND_KEY
    rows = math.ceil(len(labels) / max(1, int(WIDTH / entry)))
    figure = Figure(figsize=(max(WIDTH, entry + 0.2), HEIGHT + LEGEND_ROW * rows))
    axes = figure.add_subplot(xlabel=x_label, ylabel=drawing.label(y_label))
    for place, name in enumerate(group.variants):
        if name in lines:
            _draw(axes, lines[name], place)
    axes.grid(axis="y", color=drawing.FAINT)
    axes.set_axisbelow(True)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:g}")
    if may_be_log and drawing.is_wide_range(np.concatenate([line.mean for line in lines.values()])):
        axes.set_yscale("log")
        drawing.plain_log_ticks(axes.yaxis)
    figure.legend(
        axes.lines,
        labels,
        loc="outside upper center",
        ncols=math.ceil(len(labels) / rows),
        columnspacing=1.2,
        handletextpad=0.5,
    )
    return figure, axes


def _draw(axes: Axes, line: Line, place: int) -> None:
    look, step = drawing.look(place), len(line.x) // 5
    every = 1 if len(line.x) <= MOST_MARKED else (place % step, step)  # staggered, to stay apart
    axes.plot(line.x, line.mean, linewidth=1.3, markersize=3.5, markevery=every, **look)
    if (line.high > line.low).any():
        axes.fill_between(line.x, line.low, line.high, color=look["color"], alpha=0.14, linewidth=0)


def _even_parts(names: Sequence[str], most: int) -> list[Sequence[str]]:
    size = math.ceil(len(names) / math.ceil(len(names) / most))
    return [names[start : start + size] for start in range(0, len(names), size)]
