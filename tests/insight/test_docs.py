"""docs/summary.md shows what its examples print."""

import re
from pathlib import Path

from cnnlab.cli import main

PAGE = (Path(__file__).parents[2] / "docs/summary.md").read_text("utf-8")


def test_the_table(capsys):
    command, shown = re.search(r"\$ cnnlab (.*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    assert main(command.split()) == 0
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == shown.splitlines()


def test_the_python_example(capsys):
    code = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)
