"""The loops that an accelerator runs by itself, here on the CPU."""

import itertools
from collections import Counter

import numpy as np
import pytest

from cnnlab.metrics import DeadUnits
from cnnlab.models import create
from cnnlab.training import parallel
from cnnlab.training.trainer import Trainer
from tests import tiny

RECIPE = {
    "model": create("convnet", width=0.125, stages=1, convs=1, norm="batch", dropout=0.25),
    "augment": ("alternating_flip", "shift"),
    "epochs": 2.5,
    "validation_fraction": 0.2,
    "metrics": {"dead": DeadUnits()},
}


@pytest.fixture
def calls(monkeypatch):
    """Counts each program's calls, on a device that loops."""
    counts, call = Counter(), parallel.Program.__call__

    def counted(program, *arguments):
        counts[program.function.__name__] += 1
        return call(program, *arguments)

    monkeypatch.setattr(parallel.Program, "__call__", counted)
    monkeypatch.setattr(parallel, "loops_are_fast", lambda: True)
    monkeypatch.setattr("cnnlab.training.trainer.SECONDS_BETWEEN_WAITS", 1e6)
    return counts


@pytest.fixture(scope="module")
def queued(tmp_path_factory):
    tiny.train(folder := tmp_path_factory.mktemp("queued"), **RECIPE)
    return outcome(folder)


def outcome(workdir):
    return tiny.saved_state(workdir), dict(np.load(workdir / "base/seed_0/test_scores.npz"))


def test_one_call_takes_an_epoch_and_one_scores_a_split(queued, calls, tmp_path):
    tiny.train(tmp_path, **RECIPE)
    tiny.assert_same(outcome(tmp_path), queued, tolerance=1e-5)
    # The first step goes alone, to be timed. Validation is scored three times, and the test once.
    assert calls == {"_take_steps": 1 + 3, "_score_batches": 3 + 1}


def test_calls_of_any_length_keep_their_place_in_the_data(queued, calls, tmp_path, monkeypatch):
    lengths, advance = itertools.cycle([2, 1, 3]), Trainer.advance

    def unevenly(trainer, state):
        trainer._steps_per_wait = next(lengths)
        return advance(trainer, state)

    monkeypatch.setattr(Trainer, "advance", unevenly)
    tiny.train(tmp_path, **RECIPE)
    tiny.assert_same(outcome(tmp_path), queued, tolerance=1e-5)


def test_streamed_data_still_comes_a_batch_at_a_time(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNLAB_RESIDENT_MB", "0")
    assert tiny.train(tmp_path)["status"] == "ok"
    assert calls == {"_take_steps": 12, "_score_batches": 3}
