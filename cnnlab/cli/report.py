"""`cnnlab report`"""

from collections.abc import Sequence

import cnnlab
from cnnlab.cli.parsing import parse
from cnnlab.errors import UserError

USAGE = """\
Rebuild a study's report and results.csv from the trials that have ended. Nothing is trained.

  cnnlab report WORKDIR
"""


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, lambda values: None, arguments or ["--help"], positional=True)
    if given is None:
        return 0
    if len(given.positional) != 1:
        raise UserError("Give one study's folder: cnnlab report WORKDIR")
    cnnlab.report(given.positional[0])
    return 0
