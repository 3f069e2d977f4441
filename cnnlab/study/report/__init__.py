"""report.html, and the tables and figures beside it."""

from pathlib import Path

from cnnlab.files import write_atomically
from cnnlab.pages.figures import styled
from cnnlab.pages.html import render
from cnnlab.study.findings import Findings
from cnnlab.study.layout import REPORT_FILE, REPORT_FOLDER
from cnnlab.study.report import (
    accuracy,
    classes,
    configs,
    cost,
    curves,
    differences,
    fairness,
    layers,
    mistakes,
    provenance,
)
from cnnlab.study.report.blocks import Section
from cnnlab.study.report.drawing import VERDICT_COLOURS
from cnnlab.study.report.folder import files_of, write_folder
from cnnlab.study.report.lead import lead

# Each gives its blocks, and none if it has nothing to show.
SECTIONS = {
    "Differences": differences.in_accuracy,
    "Variants": accuracy.variants,
    "Grid": accuracy.grid,
    "Other measures": differences.in_other_measures,
    "By layer": layers.by_layer,
    "Learning-rate search": fairness.search,
    "Width matching": fairness.matching,
    "Learning curves": curves.learning_curves,
    "Accuracy against cost": cost.against_cost,
    "Accuracy by class": classes.by_class,
    "Confusion": classes.confusion,
    "Worst mistakes": mistakes.worst_mistakes,
    "Settings": configs.settings,
    "Published errors": accuracy.published,
    "How the intervals are made": provenance.method,
    "Reproducing it": provenance.reproduction,
}


def write_report(findings: Findings) -> None:
    study, opening = findings.study, lead(findings)
    with styled():
        sections = [
            Section(title, blocks)
            for title, make in SECTIONS.items()
            if (blocks := list(make(findings)))
        ]
    page = render(
        Path(__file__).with_name("page.html"),
        study=study,
        lead=opening,
        sections=sections,
        colours=VERDICT_COLOURS,
    )
    blocks = [*opening.trouble, *(block for section in sections for block in section.blocks)]
    write_folder(study.path / REPORT_FOLDER, dict(files_of(blocks)))
    write_atomically(study.path / REPORT_FILE, page)
