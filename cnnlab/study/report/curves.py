"""Accuracy and loss over the epochs."""

import itertools
from collections.abc import Iterator

from cnnlab.study.findings import Findings
from cnnlab.study.measures import ACCURACY, Measure
from cnnlab.study.report.blocks import Block, Chart, Note, first_few
from cnnlab.study.report.drawing import chart
from cnnlab.study.report.lines import CHARTS_IN_VIEW, Group, Line, groups, line_figure
from cnnlab.study.stored import StoredVariant, Study

SPLITS = {"train": "training", "validation": "validation"}
MEASURES = (ACCURACY, Measure("loss"))


def learning_curves(findings: Findings) -> Iterator[Block]:
    study = findings.study
    kinds = {kind: _lines(study, *kind) for kind in itertools.product(SPLITS, MEASURES)}
    charts = [
        _chart(group, split, measure, lines)
        for group in groups(study)
        for (split, measure), lines in kinds.items()
        if any(lines[name].points > 1 for name in lines.keys() & group.variants)
    ]
    if charts:
        yield Note(
            "Each line is the mean of the seeds that were ok, and its band spans them. Training "
            "values are means over an epoch's steps, with any augmentation and dropout."
        )
        yield from first_few(charts, CHARTS_IN_VIEW)


def _chart(group: Group, split: str, measure: Measure, lines: dict[str, Line]) -> Chart:
    title = f"{SPLITS[split]} {measure.heading}"
    figure, _ = line_figure(group, lines, "epoch", title, may_be_log=not measure.in_percent)
    return chart(figure, ("curves", f"{split}_{measure.name}", *group.suffix), f"{title} by epoch")


def _lines(study: Study, split: str, measure: Measure) -> dict[str, Line]:
    return {
        name: line
        for name, variant in study.variants.items()
        if (line := _line(variant, f"{split}_{measure.name}", measure.scale)).points
    }


def _line(variant: StoredVariant, column: str, scale: int) -> Line:
    rows = (row for trial in variant.ok for row in trial.curves if column in row)
    return Line.through((row["epoch"], row[column] and scale * row[column]) for row in rows)
