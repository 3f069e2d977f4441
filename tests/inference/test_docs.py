import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from cnnlab.cli import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def as_in_the_docs(study, tmp_path, monkeypatch):
    shutil.copytree(study / "runs/ours", tmp_path / "WORKDIR/VARIANT")
    shutil.copytree(study / "test/=1+1", tmp_path / "photos")
    with Image.open(tmp_path / "photos/0.jpg") as photo:
        photo.resize((160, 96)).save(tmp_path / "cat.jpg")
    monkeypatch.chdir(tmp_path)


def run_examples(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(code, names)
    return names


def test_loading_and_the_export_agree(as_in_the_docs):
    assert main(["export", "--run", "WORKDIR/VARIANT/seed_0", "--out", "exported/"]) == 0
    names = run_examples("using-a-trial.md")
    assert names["probabilities"].shape == (8, 3)
    np.testing.assert_allclose(
        jax.nn.softmax(names["logits"]), names["probabilities"][:1], atol=1e-5
    )


def test_the_views_example(as_in_the_docs):
    assert run_examples("visualize.md")["heat"].shape == (8, 4, 4)
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")
