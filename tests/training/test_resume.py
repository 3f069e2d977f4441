import errno
import shutil
import signal

import optax
import pytest

from cnnlab.training import checkpoints, trial
from cnnlab.training.trainer import Trainer
from tests import tiny

RANDOM = {
    "optimizer": optax.chain(optax.add_noise(1e-4, 0.5, key=0), optax.sgd(0.1, 0.9)),
    "model": tiny.PlainFlax(),
    "augment": ("flip", "shift"),
    "validation_fraction": 0.17,
}
FINISH = """
import sys
from tests import tiny
from tests.training.test_resume import RANDOM
tiny.train(sys.argv[1], **RANDOM)
"""
BEGIN = """
import pathlib, pytest, sys
from tests.training.test_resume import interrupt
interrupt(pathlib.Path(sys.argv[1]), 3, pytest.MonkeyPatch())
"""


def interrupt(workdir, at, monkeypatch, number=signal.SIGINT):
    """Train one step at a time, of 10 in two epochs, with a checkpoint after each."""
    advance = Trainer.advance

    def one_step(trainer, state):
        trainer._steps_per_wait = 1
        if int(state.step) + 1 == at:
            signal.raise_signal(number)
        return advance(trainer, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "advance", one_step)
        patch.setattr(trial, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        tiny.train(workdir, **RANDOM)
    assert tiny.saved_state(workdir)["step"] == at


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    tiny.train(workdir, **RANDOM)
    assert tiny.saved_state(workdir)["step"] == 10
    return workdir


def assert_same_end(workdir, unbroken):
    tiny.assert_same(tiny.saved_state(workdir), tiny.saved_state(unbroken))
    metrics = "base/seed_0/metrics.jsonl"
    assert (workdir / metrics).read_text() == (unbroken / metrics).read_text()


def test_three_steps_and_seven_in_a_new_process_equal_ten(unbroken, tmp_path, monkeypatch, python):
    monkeypatch.setenv("HOME", str(tmp_path))
    interrupt(tmp_path / "first place", 3, monkeypatch)
    (tmp_path / "first place").rename(tmp_path / "second place")
    python("-c", FINISH, "~/second place")
    assert_same_end(tmp_path / "second place", unbroken)


def test_resuming_repeats_no_step(unbroken, tmp_path, monkeypatch):
    interrupt(tmp_path / "study", 7, monkeypatch, signal.SIGTERM)
    starts, advance = [], Trainer.advance
    monkeypatch.setattr(
        Trainer, "advance", lambda t, s: starts.append(int(s.step)) or advance(t, s)
    )
    monkeypatch.chdir(tmp_path)
    tiny.train("study", **RANDOM)
    assert starts[0] == 7
    assert_same_end(tmp_path / "study", unbroken)
    assert [path.name for path in tmp_path.glob("study/base/seed_0/checkpoints/*")] == [
        "weights.npz"
    ]


def test_the_optimizers_state_is_bit_equal_too(tmp_path, monkeypatch):
    for name, stops in {"once": [9], "twice": [3, 9]}.items():
        for step in stops:
            interrupt(tmp_path / name, step, monkeypatch)
    once, twice = (tiny.saved_state(tmp_path / name) for name in ("once", "twice"))
    assert len(once["optimizer"]) > 5
    tiny.assert_same(once, twice)


def test_four_devices_finish_what_one_began_and_the_reverse(
    unbroken, tmp_path, monkeypatch, python
):
    interrupt(tmp_path, 3, monkeypatch)
    python("-c", FINISH, tmp_path, devices=4)
    tiny.assert_same(tiny.saved_state(tmp_path), tiny.saved_state(unbroken), tolerance=1e-5)
    python("-c", BEGIN, tmp_path / "reverse", devices=4)
    assert tiny.train(tmp_path / "reverse", **RANDOM)["status"] == "ok"
    tiny.assert_same(tiny.saved_state(tmp_path / "reverse"), tiny.saved_state(unbroken), 1e-5)


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_damage_to_any_file_of_the_newest_checkpoint_loses_nothing(
    unbroken, tmp_path, monkeypatch, caplog, damage
):
    interrupt(tmp_path / "whole", 6, monkeypatch)
    newest = tmp_path / "whole/base/seed_0/checkpoints/6"
    files = [path for path in newest.rglob("*") if path.is_file()]
    for number, path in enumerate(files):
        workdir = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        victim = workdir / path.relative_to(tmp_path / "whole")
        if damage == "missing":
            victim.unlink()
        else:
            victim.write_bytes(victim.read_bytes()[: victim.stat().st_size // 2])
        tiny.train(workdir, **RANDOM)
        assert_same_end(workdir, unbroken)
    assert "is damaged, so training goes on from before it" in caplog.text


def full_disk(*_, **__):
    raise OSError("No space left on device")


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_failed_save_fails_the_trial_and_a_rerun_mends_it(
    unbroken, tmp_path, monkeypatch, seconds
):
    """With a save after each step an asynchronous one fails, and otherwise that of the weights."""
    with monkeypatch.context() as patch:
        patch.setattr("orbax.checkpoint.JsonCheckpointHandler._save_fn", full_disk)
        patch.setattr(trial, "write_weights", full_disk)
        patch.setattr(trial, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
        row = tiny.train(tmp_path, **RANDOM)
    assert row["status"] == "failed"
    assert row["problem"].startswith("The disk is full")
    assert tiny.train(tmp_path, **RANDOM)["status"] == "ok"
    assert_same_end(tmp_path, unbroken)


def test_ctrl_c_still_stops_when_its_save_fails_and_says_so(unbroken, tmp_path, monkeypatch):
    interrupt(tmp_path, 3, monkeypatch)
    advance = Trainer.advance
    with monkeypatch.context() as patch:
        patch.setattr("orbax.checkpoint.JsonCheckpointHandler._save_fn", full_disk)
        patch.setattr(Trainer, "advance", lambda *a: signal.raise_signal(2) or advance(*a))
        with pytest.raises(KeyboardInterrupt, match=r"The last save failed.*No space left"):
            tiny.train(tmp_path, **RANDOM)
    assert tiny.saved_state(tmp_path)["step"] == 3
    tiny.train(tmp_path, **RANDOM)
    assert_same_end(tmp_path, unbroken)


def test_old_checkpoints_are_pruned_and_the_newest_stay(tmp_path, monkeypatch):
    interrupt(tmp_path, 8, monkeypatch)
    steps = sorted(int(path.name) for path in tmp_path.glob("base/seed_0/checkpoints/*"))
    assert steps == list(range(8 - checkpoints.KEPT, 9))


def test_a_disk_that_is_briefly_away_condemns_no_checkpoint(tmp_path, monkeypatch):
    def away(*_):
        raise OSError(errno.ENOTCONN, "Transport endpoint is not connected")

    interrupt(tmp_path, 3, monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr("orbax.checkpoint.AsyncCheckpointer.restore", away)
        assert tiny.train(tmp_path, **RANDOM)["status"] == "failed"
    assert tiny.saved_state(tmp_path)["step"] == 3


def test_slow_saves_become_rarer():
    assert [trial.seconds_between_saves(seconds) for seconds in (0.1, 3, 100)] == [60, 300, 600]
