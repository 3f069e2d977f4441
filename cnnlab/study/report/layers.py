"""Metrics that have a value for each layer."""

import math
from collections.abc import Iterator

from cnnlab.study.findings import Findings
from cnnlab.study.measures import Measure
from cnnlab.study.report.blocks import Block, Chart, Folded, Listing, Note, first_few
from cnnlab.study.report.drawing import chart, inches, label
from cnnlab.study.report.lines import CHARTS_IN_VIEW, Group, Line, groups, line_figure
from cnnlab.study.stored import StoredVariant, Study
from cnnlab.study.tables import NOTHING, Table

MOST_NAMED, WIDEST_NAME = 16, 0.9  # layers and inches; beyond either, the axis counts the layers

Profile = tuple[list[str], Line]  # the layers in order, and the line whose x counts them from 1


def by_layer(findings: Findings) -> Iterator[Block]:
    study = findings.study
    metrics = {
        measure: profiles
        for measure in findings.measures
        if (profiles := _profiles(study, measure))
    }
    if not metrics:
        return
    yield Note(
        "On the test set, from the input to the output. Each line is the mean of the seeds that "
        "were ok, and its band spans them."
    )
    charts = [
        _chart(group, measure, profiles)
        for group in groups(study)
        for measure, profiles in metrics.items()
        if profiles.keys() & group.variants
    ]
    yield from first_few(charts, CHARTS_IN_VIEW)
    for measure, profiles in metrics.items():
        listing = Listing(("layers", measure.name), _table(measure, profiles))
        yield Folded(f"The values of {measure.label}", [listing])


def _profiles(study: Study, measure: Measure) -> dict[str, Profile]:
    found = {name: _profile(variant, measure) for name, variant in study.variants.items()}
    return {name: (layers, line) for name, (layers, line) in found.items() if line.points}


def _profile(variant: StoredVariant, measure: Measure) -> Profile:
    prefix, rows = f"test_{measure.name}/", [trial.row for trial in variant.ok]
    columns = list(dict.fromkeys(key for row in rows for key in row if key.startswith(prefix)))
    points = ((depth, row.get(key)) for row in rows for depth, key in enumerate(columns, 1))
    return [column.removeprefix(prefix) for column in columns], Line.through(points)


def _chart(group: Group, measure: Measure, profiles: dict[str, Profile]) -> Chart:
    lines = {name: line for name, (_, line) in profiles.items()}
    x_label = "layer, counted from the input"
    figure, axes = line_figure(group, lines, x_label, measure.label, may_be_log=True)
    first, *others = (profiles[name][0] for name in group.variants if name in profiles)
    names = list(map(label, first))
    fit = len(names) <= MOST_NAMED and inches(names) <= WIDEST_NAME
    if fit and all(layers == first for layers in others):
        axes.set_xticks(range(1, len(names) + 1), names, rotation=40, ha="right")
        axes.set_xlabel("")
    return chart(figure, ("layers", measure.name, *group.suffix), f"{measure.label} by layer")


def _table(measure: Measure, profiles: dict[str, Profile]) -> Table:
    means = [dict(zip(layers, line.mean, strict=True)) for layers, line in profiles.values()]
    deepest_first = sorted(means, key=len, reverse=True)  # its order holds for the most layers

    def text(value: float) -> str:
        return NOTHING if math.isnan(value) else measure.text(value)

    rows = [
        [layer, *(text(values.get(layer, math.nan)) for values in means)]
        for layer in dict.fromkeys(layer for values in deepest_first for layer in values)
    ]
    return Table(["layer", *profiles], rows, f"The mean {measure.label} over the seeds.")
