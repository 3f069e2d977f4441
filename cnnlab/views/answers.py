"""Why the model gave its answer, and how firmly it holds to it."""

import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from cnnlab import insight
from cnnlab.errors import UserError
from cnnlab.insight import Specimen
from cnnlab.insight.attribution import Rule
from cnnlab.insight.shifts import Border
from cnnlab.insight.specimen import Target
from cnnlab.pages.figures import styled
from cnnlab.terminal import printable
from cnnlab.views.colours import OUTLIERS, around_grey, as_seen, lit
from cnnlab.views.sheet import WIDTH, Cell, Picture, Row, sheet

FURTHEST_SHIFT = 16


def saliency(
    net: Specimen,
    images: ArrayLike,
    target: Target = None,
    names: Sequence[str] = (),
    on_missing: Callable[[UserError], None] | None = None,
) -> Picture:
    """A row for each image, with the three rules of `insight.saliency` and Grad-CAM.

    A method that does not suit the model is left out. `on_missing`, or a warning, says why.
    """
    batch = net.checked(images)
    probabilities = net.probabilities(batch)
    classes = _classes(net, target, probabilities)

    def by_rule(rule: Rule) -> list[Cell]:
        signals = insight.saliency(net, batch, rule, classes)
        return [Cell(around_grey(signal, OUTLIERS)) for signal in signals]

    def grad_cam() -> list[Cell]:
        pairs = zip(batch, insight.grad_cam(net, batch, classes), strict=True)
        return [Cell(lit(x, heat), "" if heat.any() else "nowhere positive") for x, heat in pairs]

    methods: dict[str, Callable[[], list[Cell]]] = {
        "gradient": partial(by_rule, "gradient"),
        "deconvnet": partial(by_rule, "deconvnet"),
        "guided backpropagation": partial(by_rule, "guided"),
        "Grad-CAM": grad_cam,
    }
    columns = {"": [Cell(as_seen(image)) for image in batch]}
    for title, method in methods.items():
        try:
            columns[title] = method()
        except UserError as error:
            (on_missing or _warn)(error)
    rows = []
    for place, (number, name) in enumerate(zip(classes, _named(names, len(batch)), strict=True)):
        answer = f"{net.classes[number]}, {probabilities[place, number]:.1%}"
        rows.append(Row(f"{name}\n{answer}", [cells[place] for cells in columns.values()]))
    return sheet(rows, list(columns))


def shifts(
    net: Specimen,
    images: ArrayLike,
    target: Target = None,
    names: Sequence[str] = (),
    border: Border = "reflect",
) -> Picture:
    """A line for each image: its class's probability as the image moves sideways."""
    batch, reach = net.checked(images), min(FURTHEST_SHIFT, max(1, net.image_shape[1] // 4))
    distances = np.arange(-reach, reach + 1)
    curves = insight.shift_probabilities(net, batch, distances.tolist(), border)
    classes = _classes(net, target, curves[:, reach])
    with styled():
        figure = Picture((WIDTH, 3.2))
        axes, lines, labels = figure.add_subplot(), list[Line2D](), list[str]()
        for curve, number, name in zip(curves, classes, _named(names, len(batch)), strict=True):
            [line] = axes.plot(distances, curve[:, number], marker=".")
            changed = curve.argmax(-1) != curve[reach].argmax()
            axes.plot(distances[changed], curve[changed, number], "x", color=line.get_color(), ms=8)
            label = printable(f"{name}: {net.classes[number]}")
            lines.append(line)
            labels.append(textwrap.fill(label, 32, max_lines=3))
        axes.set(xlabel="shift to the right, in pixels", ylabel="probability")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(lines, labels, loc="outside right upper")
    return figure


def _classes(net: Specimen, target: Target, probabilities: np.ndarray) -> np.ndarray:
    numbers = net.class_numbers(target, len(probabilities))
    return probabilities.argmax(-1) if target is None else numbers


def _named(names: Sequence[str], count: int) -> list[str]:
    return [*names, *(f"image {place}" for place in range(len(names), count))][:count]


def _warn(error: UserError) -> None:
    warnings.warn(str(error), stacklevel=3)
