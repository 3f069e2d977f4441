import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from cnnlab import Experiment
from cnnlab.training.trainer import Trainer
from tests import tiny


def shown(folder, tag="train/loss"):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    found = events.Tensors(tag) if events.Tags()["tensors"] else []
    return {event.step: make_ndarray(event.tensor_proto).item() for event in found}, len(found)


def test_curves_appear_while_training_and_a_resumed_trial_repeats_none(tmp_path, monkeypatch):
    trial, advance, live = tmp_path / "base/seed_0", Trainer.advance, {}
    monkeypatch.setattr("cnnlab.training.trial.SECONDS_BETWEEN_CHARTS", 0)
    experiment = Experiment(tiny.config(epochs=3))

    def crash_in_the_last_epoch(trainer, state):
        if int(state.step) == 12:
            live.update(shown(trial)[0])
            raise RuntimeError
        return advance(trainer, state)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "advance", crash_in_the_last_epoch)
        tiny.run(experiment, workdir=tmp_path, tensorboard=True)
    assert list(live) == [6, 12]
    tiny.run(experiment, workdir=tmp_path, tensorboard=True)
    rows = map(json.loads, (trial / "metrics.jsonl").read_text().splitlines())
    assert shown(trial) == (pytest.approx({row["step"]: row["train_loss"] for row in rows}), 3)
