import re
from pathlib import Path

import cnnlab
from cnnlab import Config, Optimizer
from cnnlab.fields import field_names

PAGE = (Path(__file__).parents[2] / "docs/experiments.md").read_text("utf-8")


def test_the_example_experiment_runs(tmp_path):
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    results = cnnlab.run(tmp_path / "mine.py", variants="smoothed", seeds=1)
    (row,) = results.rows
    assert row["test_accuracy"] > 0.75
    assert row["test_mirrored_accuracy"] < row["test_accuracy"]  # shoes point one way
    assert 0 <= row["test_silent"] < 0.5


def test_every_key_is_documented():
    keys = {*field_names(Config), *field_names(Optimizer)} - {"optimizer"}
    assert [key for key in keys if f"`{key}`" not in PAGE] == []
