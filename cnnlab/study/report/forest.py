"""The figure of the differences: a row for each comparison, under the name of its reference."""

import textwrap
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import blended_transform_factory

from cnnlab.study.findings import Comparison
from cnnlab.study.report.blocks import Chart
from cnnlab.study.report.drawing import FAINT, INK, MUTED, VERDICT_COLOURS, chart, inches, label

# In inches. Like a table, this figure is laid out by its columns' widths.
LEAST_ROW, MOST_ROW, ROOM_FOR_ROWS = 0.27, 0.42, 2.5
PLOT, GAP, BELOW, FOOT_LINE = 3.6, 0.15, 0.85, 0.15
FOOT_LETTERS_AN_INCH = 15
MARGIN_COLOUR = "#dcebf8"
MEAN: dict[str, Any] = {"marker": "D", "markersize": 4.5, "linestyle": ""}
SEED: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": "", "alpha": 0.5, "mew": 0}
SEEDS_DROP = 0.24  # of a row, so that the seeds do not hide the interval


def forest(comparisons: list[Comparison], conditions: str) -> Chart:
    """`conditions` go into the figure, so that it is not misread when shown alone."""
    references = dict.fromkeys(found.reference for found in comparisons)
    rows: list[str | Comparison] = []
    for reference in references:
        rows += [f"against {label(reference)}"]
        rows += [found for found in comparisons if found.reference == reference]

    names = GAP + inches(label(found.variant) for found in comparisons)
    left = 2 * GAP + max(names, inches(row for row in rows if isinstance(row, str)))
    verdicts_at = left + PLOT + GAP
    numbers_at = verdicts_at + inches((found.verdict for found in comparisons), bold=True) + GAP
    width = numbers_at + inches(found.numbers for found in comparisons) + GAP
    foot = textwrap.wrap(conditions, int(FOOT_LETTERS_AN_INCH * width))
    bottom = BELOW + FOOT_LINE * len(foot)
    tall = len(rows) * min(max(ROOM_FOR_ROWS / len(rows), LEAST_ROW), MOST_ROW)
    height = bottom + tall + GAP / 2

    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")
    axes = figure.add_axes((left / width, bottom / height, PLOT / width, tall / height))
    inches_by_row = blended_transform_factory(figure.dpi_scale_trans, axes.transData)
    write = partial(figure.text, transform=inches_by_row, va="center", color=INK)
    for y, row in enumerate(rows):
        if isinstance(row, str):
            write(GAP, y, row, color=MUTED)
            continue
        write(2 * GAP, y, label(row.variant))
        write(verdicts_at, y, row.verdict, color=VERDICT_COLOURS[row.verdict], weight="bold")
        write(numbers_at, y, row.numbers)
        _draw_row(axes, y, row)
    margin = max(found.margin or 0 for found in comparisons)
    _draw_frame(axes, len(rows), margin)
    figure.legend(
        handles=_key(margin, any(found.interval for found in comparisons)),
        loc="lower center",
        bbox_to_anchor=((left + PLOT / 2) / width, (bottom - BELOW + 0.08) / height),
        ncols=4,
        fontsize=8,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    figure.text(GAP / width, 0.08 / height, "\n".join(foot), fontsize=8, color=MUTED, va="bottom")
    return chart(figure, ("differences",), "the differences in test accuracy, with their verdicts")


def _draw_row(axes: Axes, y: int, found: Comparison) -> None:
    colour = VERDICT_COLOURS[found.verdict]
    if found.interval:
        axes.plot(found.interval, [y, y], color=colour, linewidth=1.8, solid_capstyle="butt")
    if difference := found.difference:
        axes.plot(difference.by_seed, [y + SEEDS_DROP] * difference.seeds, color=colour, **SEED)
        axes.plot(difference.mean, y, color=colour, **MEAN)


def _draw_frame(axes: Axes, rows: int, margin: float) -> None:
    axes.axvspan(-margin, margin, color=MARGIN_COLOUR, linewidth=0, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.7, zorder=1)
    axes.set(ylim=(rows - 0.4, -0.4), yticks=[], xlabel="difference in test accuracy, in points")
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.grid(axis="x", color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)


def _key(margin: float, has_intervals: bool) -> list[Line2D | Patch]:
    key: list[Line2D | Patch] = [Line2D([], [], color=MUTED, label="mean", **MEAN)]
    if has_intervals:
        key.append(Line2D([], [], color=MUTED, label="interval", linewidth=1.8))
    key.append(Line2D([], [], color=MUTED, label="one seed", **SEED))
    if margin:
        key.append(Patch(color=MARGIN_COLOUR, label=f"margin of ±{margin:g}"))
    return key
