"""Job arrays, through submitit's local executor."""

import os
import stat
from pathlib import Path

import pytest
import submitit  # noqa: F401  (its import resets logging, which must not happen under capsys)

from cnnlab import Experiment, Optimizer, UserError
from cnnlab.study import cluster
from cnnlab.study.layout import Job
from cnnlab.study.request import Request
from cnnlab.training.trainer import Trainer
from tests import tiny

SEARCHED = {"optimizer": Optimizer("sgd", (1e-6, 0.1))}


@pytest.fixture(autouse=True)
def _tasks_can_import_the_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


def test_an_array_gives_the_same_results_and_one_report(tmp_path, capsys):
    experiment = Experiment(tiny.config(), {"plain": {}, "searched": SEARCHED})
    results = tiny.run(experiment, workdir=tmp_path / "array", cluster="local", report=True)
    assert capsys.readouterr().out.count("Submitted 2 tasks") == 2
    assert [row["status"] for row in results.rows] == ["ok", "ok"]
    tiny.run(experiment, workdir=tmp_path / "alone", report=True)
    assert tiny.contents(tmp_path / "array") == tiny.contents(tmp_path / "alone")
    assert (tmp_path / "array/report.html").exists()
    tiny.run(experiment, workdir=tmp_path / "array", cluster="local")
    assert "Submitted" not in capsys.readouterr().out


def test_a_task_that_dies_is_a_failed_trial(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNLAB_TEST_LAUNCHER", str(os.getpid()))

    def dies_in_a_task(logits, targets):
        if os.environ["CNNLAB_TEST_LAUNCHER"] != str(os.getpid()):
            raise SystemError("lost")
        return logits[:, 0]

    (row,) = tiny.run(
        Experiment(tiny.config(loss=dies_in_a_task)), cluster="local", report=True
    ).rows
    assert row["status"] == "failed"
    assert "SystemError: lost" in Path(row["problem"].rpartition("see ")[2]).read_text()


PRE_EMPTED = """
import os, signal
import flax.linen as nn
from cnnlab import Experiment
from cnnlab.training.trainer import Trainer
from tests import tiny

class Mine(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Dense(3)(images.mean((1, 2)))

def step(trainer, state, advance=Trainer.advance):
    with open("steps", "a") as log:
        print(os.getpid(), int(state.step), file=log)
    trainer._steps_per_wait = 1
    if number := {2: signal.SIGTERM, 7: signal.SIGUSR2}.get(int(state.step)):  # as Slurm sends
        signal.raise_signal(number)
    return advance(trainer, state)

Trainer.advance = step
experiment = Experiment(tiny.config(model=Mine()))
"""


def test_a_pre_empted_task_saves_is_queued_again_and_repeats_no_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Trainer, "advance", Trainer.advance)  # the file replaces it
    (tmp_path / "mine.py").write_text(PRE_EMPTED)
    assert tiny.run("mine.py", cluster="local").rows[0]["status"] == "ok"
    log = [line.split() for line in (tmp_path / "steps").read_text().splitlines()]
    assert [int(step) for _, step in log] == list(range(12))
    assert log[0][0] == log[7][0] != log[8][0]


def test_a_scripts_own_code_is_refused_before_anything_is_submitted(tmp_path):
    script = {"__name__": "__main__"}
    exec("def loss(logits, targets): return logits[:, 0]", script)
    with pytest.raises(UserError, match="in a file of its own"):
        tiny.run(Experiment(tiny.config(loss=script["loss"])), cluster="local")
    assert not list(tmp_path.iterdir())


def test_a_task_refuses_an_experiment_that_changed_in_the_queue(tmp_path):
    task = cluster.Task(Request(Experiment(tiny.config())), tmp_path, None, False)
    with pytest.raises(UserError, match="changed while this task was in the queue"):
        task(Job("base", 0), "another digest")


def test_what_slurm_is_given(tmp_path, monkeypatch):
    """A stand-in for sbatch keeps the script and refuses it."""
    for name in ("srun", "sbatch"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\necho no >&2\nexit 1\n')
        (tmp_path / name).chmod(stat.S_IRWXU)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    resources = {"slurm_partition": "gpu", "gpus_per_node": 1, "timeout_min": 90}
    with pytest.raises(UserError, match="Cannot submit"):
        tiny.run(Experiment(tiny.config(), seeds=5), cluster="slurm", resources=resources)
    script = (tmp_path / "script").read_text()
    for option in ("--array=0-4", "--partition=gpu", "--gpus-per-node=1", "--time=90"):
        assert f"#SBATCH {option}" in script
    with pytest.raises(UserError, match="gpu_per_node"):
        tiny.run(Experiment(tiny.config()), cluster="slurm", resources={"gpu_per_node": 1})
