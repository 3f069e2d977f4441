"""Each variant's accuracy: in a list, in its grid, and beside what others have published."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from cnnlab.study import tables
from cnnlab.study.findings import Findings
from cnnlab.study.measures import ACCURACY
from cnnlab.study.report.blocks import Block, Chart, Listing, SideBySide
from cnnlab.study.report.drawing import INK, chart, inches, label
from cnnlab.study.report.provenance import conditions
from cnnlab.study.statistics import Estimate
from cnnlab.study.tables import NOTHING, Table

CELL_WIDTH, CELL_HEIGHT = 0.8, 0.32  # inches
NARROWEST_SCALE = 4  # in margins, so that differences which do not matter get much the same colour


def variants(findings: Findings) -> Iterator[Block]:
    yield Listing(("variants",), tables.variants_table(findings))


def grid(findings: Findings) -> Iterator[Block]:
    if findings.estimates and (table := tables.grid_table(findings)):
        yield SideBySide([Listing(("grid",), table), *_heat_map(findings, table.headings[0])])


def published(findings: Findings) -> Iterator[Block]:
    study = findings.study
    if study.published is None:
        return

    def our_error(name: str) -> str:
        accuracy = findings.estimates.get((name, ACCURACY.name))
        errors = accuracy and Estimate(tuple(100 - value for value in accuracy.by_seed), 0.0)
        return tables.estimate_text(errors, ACCURACY)

    errors = study.published["errors"]
    rows = [
        [name, f"{errors[name]:g}", our_error(name)] for name in study.variants if name in errors
    ]
    if rows:
        note = (
            "The two columns compare only as far as their conditions agree. The published errors "
            f"are under their source's conditions ({study.published['source']}). "
            f"Ours are under those of {conditions(study)}"
        )
        headings = ["variant", "published error %", "our error %"]
        yield Listing(("published",), Table(headings, rows, note))


def _heat_map(findings: Findings, row_factors: str) -> Iterator[Chart]:
    rows, columns, cells = tables.grid_cells(findings.study)
    estimates = [[findings.estimates.get((name, ACCURACY.name)) for name in row] for row in cells]
    means = np.array([[found.mean if found else math.nan for found in row] for row in estimates])
    if np.isnan(means).all():
        return
    row_labels, column_labels = list(map(label, rows)), list(map(label, columns))
    cell_width = max(CELL_WIDTH, inches(column_labels) + 0.15)
    width = inches(row_labels) + cell_width * len(columns) + 1.3
    figure = Figure(figsize=(width, max(1.8, CELL_HEIGHT * len(rows) + 0.6)))
    axes = figure.add_subplot(xlabel=label(next(iter(findings.study.factors))))
    axes.set_ylabel(label(row_factors))

    lowest, highest = np.nanmin(means), np.nanmax(means)
    lacking = max(0, NARROWEST_SCALE * findings.study.margins["accuracy"] - (highest - lowest))
    lowest, highest = lowest - lacking / 2, highest + lacking / 2
    mesh = axes.pcolormesh(means, cmap="Blues", vmin=lowest, vmax=highest, ec="white", lw=1)
    figure.colorbar(mesh, label="test accuracy %", format="{x:g}").outline.set_visible(False)
    for (y, x), mean in np.ndenumerate(means):
        text = NOTHING if np.isnan(mean) else ACCURACY.text(mean)
        colour = "white" if mean - lowest > 0.6 * (highest - lowest) else INK
        axes.text(x + 0.5, y + 0.5, text, color=colour, ha="center", va="center")
    axes.set_xticks(np.arange(len(columns)) + 0.5, column_labels)
    axes.set_yticks(np.arange(len(rows)) + 0.5, row_labels)
    axes.invert_yaxis()
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    yield chart(figure, ("grid",), "a heat map of test accuracy over the grid")
