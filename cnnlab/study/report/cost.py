"""Accuracy against parameters, MACs and speed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from cnnlab.study import tables
from cnnlab.study.caveats import COSTS, NOTICEABLE
from cnnlab.study.findings import Findings
from cnnlab.study.measures import ACCURACY
from cnnlab.study.report import drawing
from cnnlab.study.report.blocks import Block, Chart, Note
from cnnlab.study.statistics import Estimate

SPEED = "training images/s"
PANEL, LEAST_HEIGHT, LABEL_ROW, LEADER, BELOW = 2.4, 2.4, 0.18, 0.4, 0.6  # inches


def against_cost(findings: Findings) -> Iterator[Block]:
    study, hardware = findings.study, tables.main_hardware(findings.study)
    accuracies = {
        name: estimate
        for name in study.variants
        if (estimate := findings.estimates.get((name, ACCURACY.name)))
    }
    variants = [study.variants[name] for name in accuracies]
    costs = {noun: [getattr(each, kind) for each in variants] for kind, noun in COSTS.items()}
    costs[SPEED] = [tables.images_per_second(each, hardware) for each in variants]
    arrays = {noun: np.array(values, float) for noun, values in costs.items()}
    if not (varying := {noun: values for noun, values in arrays.items() if _varies(values)}):
        return
    yield _chart(list(study.variants), accuracies, varying)
    notes = ["Each point is a variant's mean accuracy, and its bar spans the seeds."]
    if SPEED in varying:
        notes.append(f"Speed is the median over its trials on {hardware}, without compilation.")
    if same := [noun for noun in COSTS.values() if noun not in varying]:
        notes.append(f"All have the same {' and '.join(same)}, within {NOTICEABLE:.0%}.")
    yield Note(" ".join(notes))


def _varies(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.max() > (1 + NOTICEABLE) * known.min())


def _chart(
    order: list[str], accuracies: dict[str, Estimate], costs: dict[str, np.ndarray]
) -> Chart:
    """A variant is at one height in every panel, so one column of names serves them all."""
    labels = list(map(drawing.label, accuracies))
    looks = [drawing.look(order.index(name)) for name in accuracies]
    means = np.array([estimate.mean for estimate in accuracies.values()])
    lows = [min(estimate.by_seed) for estimate in accuracies.values()]
    highs = [max(estimate.by_seed) for estimate in accuracies.values()]
    height = max(LEAST_HEIGHT, LABEL_ROW * (len(labels) + 1))
    width = max(PANEL * len(costs), 3.2) + LEADER + drawing.inches(labels) + 0.7
    figure = Figure(figsize=(width, height + BELOW))
    panels = figure.subplots(1, len(costs), sharey=True, squeeze=False)[0]
    for axes, (noun, values) in zip(panels, costs.items(), strict=True):
        across = axes.get_yaxis_transform()
        axes.hlines(means, 0, 1, transform=across, color=drawing.FAINT, linewidth=0.6, zorder=0)
        axes.vlines(values, lows, highs, [look["color"] for look in looks], lw=1, alpha=0.5)
        for value, mean, look in zip(values, means, looks, strict=True):
            axes.plot(value, mean, markersize=5, **look)
        _scale(axes, noun, values)
    panels[0].set_ylabel("test accuracy %")
    panels[0].yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    panels[0].yaxis.set_major_formatter("{x:g}")
    _name_points(panels[-1], labels, looks, means, LABEL_ROW / height)
    return drawing.chart(figure, ("cost",), f"test accuracy against {', '.join(costs)}")


def _scale(axes: Axes, noun: str, values: np.ndarray) -> None:
    axes.set_xlabel(noun)
    axes.margins(x=0.1)
    if drawing.is_wide_range(values):
        axes.set_xscale("log")
        drawing.plain_log_ticks(axes.xaxis)
    else:
        axes.set_xlim(0, 1.1 * np.nanmax(values))  # from zero, or noise would look like a gap
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _name_points(
    axes: Axes, labels: list[str], looks: list[dict[str, Any]], means: np.ndarray, gap: float
) -> None:
    """To the right of `axes`, at least `gap` of its height apart."""
    low, high = axes.get_ylim()
    heights = (means - low) / (high - low)
    for text, look, start, end in zip(labels, looks, heights, _spread(heights, gap), strict=True):
        axes.plot(
            [1, 1.1, 1.14],
            [start, end, end],
            transform=axes.transAxes,
            clip_on=False,
            linewidth=0.6,
            markersize=5,
            markevery=[2],
            **look,
        )
        axes.text(1.18, end, text, transform=axes.transAxes, va="center")


def _spread(places: np.ndarray, gap: float) -> np.ndarray:
    """`places` between 0 and 1, pushed apart as much upwards as downwards."""
    order = np.argsort(places, kind="stable")
    room = gap * np.arange(len(places))
    packed = places[order] - room  # they are far enough apart where this never falls
    level = (np.maximum.accumulate(packed) + np.minimum.accumulate(packed[::-1])[::-1]) / 2
    return (np.clip(level, gap / 2, 1 - gap / 2 - room[-1]) + room)[np.argsort(order)]
