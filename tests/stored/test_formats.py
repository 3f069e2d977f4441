"""Studies as earlier versions stored them. The folders beside this file must never change."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cnnlab
from cnnlab.training.trainer import Trainer
from tests import tiny


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def test_its_report_is_rebuilt(stored):
    results = cnnlab.report("study", quiet=True)
    assert [row["learning_rate"] for row in results.rows] == [0.001, 0.001, 0.1]
    assert "1 trial of these two to go" in Path("study/report.html").read_text("utf-8")


@pytest.mark.parametrize("trial", ["study/ours/seed_0", "study/own/seed_0"])
def test_its_trials_load_and_give_their_recorded_scores(stored, trial):
    data = np.load("data.npz")
    probabilities = cnnlab.load(trial)(data["x_test"])[np.arange(9), data["y_test"]]
    np.testing.assert_allclose(
        -np.log(probabilities), np.load(f"{trial}/test_scores.npz")["loss"], 1e-4
    )


def test_its_unfinished_trial_resumes_and_nothing_else_trains(stored, monkeypatch):
    starts, advance = [], Trainer.advance
    monkeypatch.setattr(
        Trainer, "advance", lambda t, s: starts.append(int(s.step)) or advance(t, s)
    )
    resumed = tiny.run("experiment.py", workdir="study").of("own", "test_loss")
    assert min(starts) == starts[0] == 4
    fresh = tiny.run("experiment.py", variants="own", workdir="fresh").of("own", "test_loss")
    assert resumed == pytest.approx(fresh, 1e-4)
