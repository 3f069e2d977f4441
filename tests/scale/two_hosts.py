"""The experiment of test_hosts.py. A host sends itself the signal STOP_WITH at step STOP_AT."""

import os
import signal

from cnnlab import Experiment, Optimizer
from cnnlab.training import trial
from cnnlab.training.trainer import Trainer
from tests import tiny

if number := os.environ.get("STOP_WITH"):
    advance = Trainer.advance

    def one_step(trainer, state):
        trainer._steps_per_wait = 1
        if int(state.step) == int(os.environ["STOP_AT"]) and int(number):
            os.kill(os.getpid(), signal.Signals(int(number)))
        return advance(trainer, state)

    Trainer.advance, trial.SECONDS_BETWEEN_CHECKPOINTS = one_step, 0

experiment = Experiment(
    tiny.config(
        model=tiny.PlainFlax(),
        augment=("flip", "shift", "mixup"),
        validation_fraction=0.17,
    ),
    {
        "plain": {},
        "searched": {"optimizer": Optimizer("sgd", (1e-6, 0.1)), "model": tiny.Linear()},
    },
)
