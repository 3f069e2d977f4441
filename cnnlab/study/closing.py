"""The end of a study, finished or not: its findings in the terminal, and its report."""

import importlib.util
from pathlib import Path

from rich.console import Console

from cnnlab.errors import UserError
from cnnlab.files import DamagedFile
from cnnlab.study import tables
from cnnlab.study.findings import Comparison, Findings, common_caveats, find
from cnnlab.study.layout import REPORT_FILE, RESULTS_FILE, shared_files
from cnnlab.study.measures import ACCURACY, LEADING
from cnnlab.study.results import Results, complete, write_csv
from cnnlab.study.stored import read_study
from cnnlab.terminal import make_console, print_table

DRAWING_LIBRARIES = ("matplotlib", "jinja2")


def report(workdir: str | Path, *, quiet: bool = False) -> Results:
    """Rebuild a study's results.csv and report from the trials that have ended."""
    return conclude(read_study(workdir).path, make_console(quiet), with_report=True)


def conclude(workdir: Path, console: Console, with_report: bool) -> Results:
    with shared_files(workdir):
        try:
            findings = find(study := read_study(workdir, strictly=True))
        except DamagedFile as error:
            raise UserError(f"{error} The command that trained it mends it.") from error
        write_csv(study)
        _print_findings(console, findings)
        console.print(f"\nResults: {workdir / RESULTS_FILE}")
        missing = [name for name in DRAWING_LIBRARIES if not importlib.util.find_spec(name)]
        if with_report and missing:  # a bare GPU host may train, and another machine draw
            console.print(
                f"For the report, install {' and '.join(missing)} and run `cnnlab report`."
            )
        elif with_report:
            from cnnlab.study.report import write_report

            write_report(findings)
            console.print(f"Report:  {workdir / REPORT_FILE}")
    page = workdir / REPORT_FILE if with_report and not missing else None
    return Results(workdir, complete(study.rows), findings.comparisons, page)


def _print_findings(console: Console, findings: Findings) -> None:
    others = tables.measures_table(findings) if len(findings.measures) > 1 else None
    for table in filter(
        None, [tables.variants_table(findings), others, tables.grid_table(findings)]
    ):
        console.print()
        print_table(console, table.headings, table.rows)
        if table.note:
            console.print(table.note)
    for measure in findings.measures:
        is_aside = measure.name in LEADING[2:] or not (measure.in_percent or measure.is_own_metric)
        if not is_aside and findings.on(measure):  # the report has them all
            console.print(f"\nVerdict on {measure.label}, paired by seed:", style="bold")
            _print_verdicts(console, findings.on(measure), with_caveats=measure == ACCURACY)
    if findings.study.note:
        console.print(f"\n{findings.study.note}")


def _print_verdicts(console: Console, comparisons: list[Comparison], with_caveats: bool) -> None:
    common = common_caveats(comparisons)
    for comparison in comparisons:
        console.print(f"  {comparison}")
        if with_caveats and (own := [text for text in comparison.caveats if text not in common]):
            console.print(f"    {' '.join(own)}", style="dim")
    if with_caveats and common:
        console.print(f"  In each pair: {' '.join(common)}", style="dim")
