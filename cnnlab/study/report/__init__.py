"""report.html, and the tables and figures beside it."""

from cnnlab.study.findings import Findings


def write_report(findings: Findings) -> None:
    pass
