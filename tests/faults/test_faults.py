"""Full and read-only disks, damaged files, a lack of memory, signals and rival launchers."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cnnlab
from cnnlab import Experiment, UserError
from cnnlab.cli import main
from cnnlab.training.trainer import Trainer
from tests import tiny

ROOT = Path(__file__).parents[2]
PAIR = Experiment(tiny.config(), {"a": {}, "b": {"label_smoothing": 0.1}})
FILE = """
from cnnlab import Experiment
from tests import tiny
experiment = Experiment(tiny.config(), {"a": {}, "b": {"label_smoothing": 0.1}})
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    tiny.run(PAIR, workdir=workdir)
    return workdir


@pytest.fixture
def study(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "study")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "pair.py").write_text(FILE)
    return ["run", f"--experiment={tmp_path}/pair.py", f"--workdir={tmp_path}/study", "--noreport"]


def launch(command):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        [sys.executable, ROOT / "launch.py", *command[1:]], env=environment, **pipes
    )


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])


@pytest.mark.parametrize(
    "name",
    [
        "results.csv",
        *(f"b/seed_0/{n}" for n in ("result.json", "test_scores.npz", "metrics.jsonl")),
    ],
)
def test_damaged_results_are_mended_without_training(study, whole, name, monkeypatch, caplog):
    cut_short(study / name)
    monkeypatch.delattr(Trainer, "advance")
    tiny.run(PAIR, workdir=study)
    assert tiny.contents(study) == tiny.contents(whole)
    assert name == "results.csv" or f"{name} is damaged" in caplog.text


def test_damaged_weights_are_trained_again(study, whole, caplog):
    weights = study / "a/seed_0/checkpoints/weights.npz"
    cut_short(weights)
    tiny.run(PAIR, workdir=study)
    assert tiny.contents(study) == tiny.contents(whole)
    assert f"{weights} is damaged" in caplog.text


def test_a_damaged_record_is_named_and_its_advice_works(study, whole):
    cut_short(study / "a/seed_0/config.json")
    with pytest.raises(UserError, match=r"config\.json is damaged.*delete its folder"):
        tiny.run(PAIR, workdir=study)
    shutil.rmtree(study / "a/seed_0")
    cut_short(study / "study.json")
    with pytest.raises(UserError, match=r"study\.json is damaged.*the trials are kept"):
        tiny.run(PAIR, workdir=study)
    (study / "study.json").unlink()
    tiny.run(PAIR, workdir=study)
    assert tiny.contents(study) == tiny.contents(whole)


def test_a_report_names_damaged_results(study):
    cut_short(study / "b/seed_0/result.json")
    with pytest.raises(UserError, match=r"result\.json is damaged.*mends"):
        cnnlab.report(study)


@pytest.mark.parametrize(
    "number, words", [(errno.ENOSPC, "No space left"), (errno.EROFS, "Read-only")]
)
def test_a_disk_that_takes_nothing_more_loses_nothing(
    study, whole, command, number, words, monkeypatch, capsys
):
    def refuse(descriptor):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        assert main([*command, "--seeds=2"]) == 2
    error = capsys.readouterr().err
    assert (words in error, str(study) in error, error.count("\n")) == (True, True, 1)
    assert tiny.contents(study) == tiny.contents(whole)


def test_a_disk_that_fills_at_any_write_is_recovered_from(whole, tmp_path, monkeypatch):
    room, sync = 0, os.fsync

    def fill_up(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    for writes in range(2, 13):
        room, workdir = writes, tmp_path / str(writes)
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
            patch.setattr(os, "fsync", fill_up)
            tiny.run(PAIR, workdir=workdir)
        tiny.run(PAIR, workdir=workdir)
        assert tiny.contents(workdir) == tiny.contents(whole)


def test_a_real_lack_of_memory_fails_one_trial_and_says_what_to_do(tmp_path):
    def enormous(logits, targets):
        spread = jnp.sort(logits[:, :1] * jnp.arange(2**30), 1)[:, :, None] + jnp.arange(2**13)
        return jnp.sort(jax.lax.stop_gradient(spread), 1)[:, 5, 5] + logits[:, 0]

    experiment = Experiment(tiny.config(), {"greedy": {"loss": enormous}, "sound": {}})
    greedy, sound = tiny.run(experiment, workdir=tmp_path).rows
    assert (greedy["status"], sound["status"]) == ("failed", "ok")
    assert greedy["problem"].startswith("Out of memory. Try --set accumulate=2")


def test_sigterm_saves_and_says_how_to_go_on(command, tmp_path):
    launcher = launch([*command, "--set=epochs=1e7"])
    curves = tmp_path / "study/a/seed_0/metrics.jsonl"
    while launcher.poll() is None and not (curves.exists() and curves.stat().st_size):
        time.sleep(0.05)
    launcher.send_signal(signal.SIGTERM)
    printed = launcher.communicate(timeout=60)[0]
    assert launcher.returncode == 130
    assert printed.endswith("Stopped. The same command goes on from the last save.\n")
    saved = tiny.saved_state(tmp_path / "study", "a/seed_0")["step"]
    assert saved // 6 == len(curves.read_text().splitlines())


def test_two_launchers_share_the_trials(command, tmp_path):
    launchers = [launch([*command, "--seeds=6"]) for _ in range(2)]
    printed = [launcher.communicate(timeout=120)[0] for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0, 0], printed
    started = [
        line.split("] ")[1] for text in printed for line in text.splitlines() if "starting" in line
    ]
    assert len(started) == len(set(started)) == 12
    assert all(text.count("6 ok") == 2 for text in printed)
    tiny.run(tmp_path / "pair.py", seeds=6, workdir=tmp_path / "alone")
    assert tiny.contents(tmp_path / "study") == tiny.contents(tmp_path / "alone")


def test_a_taken_trial_is_left_for_last_and_taken_over_when_its_holder_goes(
    tmp_path, whole, capsys
):
    taken = threading.Event()

    def hold_until_the_other_is_done():
        with filelock.FileLock(tmp_path / "a/seed_0/.lock"):
            taken.set()
            while not (tmp_path / "b/seed_0/result.json").exists():
                time.sleep(0.05)

    threading.Thread(target=hold_until_the_other_is_done, daemon=True).start()
    taken.wait()
    tiny.run(PAIR, workdir=tmp_path)
    printed = capsys.readouterr().out
    assert printed.index("b, seed 0: starting") < printed.index("taken a, seed 0")
    assert tiny.contents(tmp_path) == tiny.contents(whole)


def test_a_rival_with_another_config_for_one_variant_is_not_mixed_in(tmp_path, monkeypatch):
    """Both pass the check at the start, since neither has begun "b" by then."""
    advance = Trainer.advance

    def let_the_rival_in(trainer, state):
        monkeypatch.setattr(Trainer, "advance", advance)
        tiny.run(Experiment(tiny.config(), {"b": {"epochs": 1}}), workdir=tmp_path)
        return advance(trainer, state)

    monkeypatch.setattr(Trainer, "advance", let_the_rival_in)
    with pytest.raises(UserError, match=r"epochs: was 1\.0, is now 2\.0 \(variant 'b'\)"):
        tiny.run(PAIR, seeds=2, workdir=tmp_path)
    assert not (tmp_path / "b/seed_1/config.json").exists()


def test_a_finished_trial_keeps_little_more_than_its_weights(tmp_path):
    model = cnnlab.models.create("mlp", units=(2000,))
    row = tiny.train(tmp_path, model=model, optimizer="adamw")
    files = [path for path in (tmp_path / "base").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 1.02 * np.float32().nbytes * row["params"]
    assert len(files) <= 10
