"""A study's findings as tables of plain text, for the terminal and the report alike."""

import itertools
import statistics
from collections import Counter
from typing import NamedTuple

from cnnlab.study.findings import Findings
from cnnlab.study.grid import cell_name
from cnnlab.study.measures import ACCURACY, Measure
from cnnlab.study.statistics import Estimate
from cnnlab.study.stored import StoredVariant, Study

NOTHING = "-"


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    note: str = ""


def variants_table(findings: Findings) -> Table:
    """Accuracy and cost."""
    study, hardware = findings.study, main_hardware(findings.study)
    is_searched = any(len(variant.rates) > 1 for variant in study.variants.values())

    def line(variant: StoredVariant) -> list[str]:
        estimate = findings.estimates.get((variant.name, ACCURACY.name))
        interval = estimate and estimate.interval()
        speed = images_per_second(variant, hardware)
        return [
            variant.name,
            mean_and_spread(findings, variant.name, ACCURACY),
            " to ".join(ACCURACY.text(min(max(end, 0), 100)) for end in interval or ()) or NOTHING,
            _statuses(variant),
            *[NOTHING if variant.rate is None else f"{variant.rate:g}"] * is_searched,
            f"{variant.params:,}",
            macs_text(variant.macs),
            f"{speed:,.0f}" if speed else NOTHING,
        ]

    notes = []
    if any(len(variant.ok) > 1 for variant in study.variants.values()):
        notes.append("Mean ± standard deviation over the seeds that were ok.")
    rates = sorted({100 * row["majority_rate"] for row in study.rows if "majority_rate" in row})
    if rates:
        guessing = " or ".join(f"{rate:.2f}%" for rate in rates)
        notes.append(f"The classes are uneven: always naming the largest scores {guessing}.")
    if len({row["hardware"] for row in study.rows if "hardware" in row}) > 1:
        notes.append(f"The trials ran on different hardware. Speeds are of those on {hardware}.")
    headings = ["variant", "accuracy %", "95% interval", "seeds", *["rate"] * is_searched]
    rows = [line(variant) for variant in study.variants.values()]
    return Table([*headings, "parameters", "MACs", "images/s"], rows, " ".join(notes))


def measures_table(findings: Findings) -> Table:
    """Every measure but accuracy."""
    others = findings.measures[1:]
    rows = [
        [name, *(mean_and_spread(findings, name, measure) for measure in others)]
        for name in findings.study.variants
    ]
    return Table(["variant", *(measure.heading for measure in others)], rows)


def grid_cells(study: Study) -> tuple[list[str], list[str], list[list[str]]]:
    """Of a study with factors: its rows, its columns (the first factor) and each cell's name."""
    columns, *others = study.factors.values()
    rows = [cell_name(levels) for levels in itertools.product(*others)]
    return rows, columns, [[cell_name([column, row]) for column in columns] for row in rows]


def grid_table(findings: Findings) -> Table | None:
    if len(findings.study.factors) < 2:
        return None
    rows, columns, cells = grid_cells(findings.study)
    lines = [
        [row, *(mean_and_spread(findings, name, ACCURACY) for name in names)]
        for row, names in zip(rows, cells, strict=True)
    ]
    corner = cell_name(list(findings.study.factors)[1:])
    return Table([corner, *columns], lines, "Accuracy in percent.")


def mean_and_spread(findings: Findings, variant: str, measure: Measure) -> str:
    return estimate_text(findings.estimates.get((variant, measure.name)), measure)


def estimate_text(estimate: Estimate | None, measure: Measure) -> str:
    if estimate is None:
        return NOTHING
    spread = "" if estimate.spread is None else f" ± {measure.text(estimate.spread)}"
    return measure.text(estimate.mean) + spread


def macs_text(macs: int) -> str:
    return f"{macs / 1e6:,.1f} M" if macs >= 1e6 else f"{macs:,}"


def main_hardware(study: Study) -> str | None:
    """The kind that ran most trials. Speeds are compared on it alone."""
    kinds = Counter(row["hardware"] for row in study.rows if "hardware" in row)
    return max(kinds, key=kinds.__getitem__, default=None)


def images_per_second(variant: StoredVariant, hardware: str | None) -> float | None:
    rows = [trial.row for trial in variant.trials if trial.row.get("hardware", "") == hardware]
    return statistics.median(row["images_per_second"] for row in rows) if rows else None


def _statuses(variant: StoredVariant) -> str:
    counts = Counter(trial.row["status"] for trial in variant.trials)
    counts += Counter({"to go": variant.waiting})
    return ", ".join(f"{count} {status}" for status, count in counts.items())
