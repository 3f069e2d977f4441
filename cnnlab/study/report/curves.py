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
    kinds = itertools.product(groups(findings.study), SPLITS, MEASURES)
    if charts := [found for kind in kinds if (found := _chart(findings.study, *kind))]:
        yield Note(
            "Each line is the mean of the seeds that were ok, and its band spans them. Training "
            "values are means over an epoch's steps, with any augmentation and dropout."
        )
        yield from first_few(charts, CHARTS_IN_VIEW)


def _chart(study: Study, group: Group, split: str, measure: Measure) -> Chart | None:
    column = f"{split}_{measure.name}"
    lines = {
        name: line
        for name in group.variants
        if (line := _line(study.variants[name], column, measure.scale)).points
    }
    if not any(line.points > 1 for line in lines.values()):
        return None
    title = f"{SPLITS[split]} {measure.heading}"
    figure, _ = line_figure(group, lines, "epoch", title, may_be_log=not measure.in_percent)
    return chart(figure, ("curves", column, *group.suffix), f"{title} by epoch")


def _line(variant: StoredVariant, column: str, scale: int) -> Line:
    rows = (row for trial in variant.ok for row in trial.curves if column in row)
    return Line.through((row["epoch"], row[column] and scale * row[column]) for row in rows)
