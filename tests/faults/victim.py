"""A script that runs a small study and is killed: victim.py WORKDIR [MOMENT COUNT DELAY]

The moments: the COUNTth training step; DELAY seconds into the COUNTth asynchronous save; the
COUNTth change to the workdir, such as a file being opened, renamed or removed.
"""

import itertools
import os
import signal
import sys
import threading

import optax

from cnnlab import Experiment, Optimizer
from cnnlab.training import checkpoints, trial
from cnnlab.training.trainer import Trainer
from tests import tiny

CHANGES = ("os.mkdir", "os.remove", "os.rename", "shutil.rmtree")
EXPERIMENT = Experiment(
    tiny.config(model=tiny.PlainFlax(), augment=("flip", "shift"), validation_fraction=0.17),
    {
        "noisy": {"optimizer": optax.chain(optax.add_noise(1e-4, 0.5, key=0), optax.sgd(0.1, 0.9))},
        "searched": {
            "optimizer": Optimizer("sgd", (0.1, 1e38), weight_decay=0.1),
            "model": tiny.Linear(),
        },
    },
    seeds=2,
)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def main(workdir, moment=None, count=0, delay=0):
    seen, advance, save = itertools.count(1), Trainer.advance, checkpoints.Checkpoints.save

    def is_now(event):
        return event == moment and next(seen) == int(count)

    def two_steps(trainer, state):
        trainer._steps_per_wait = 2
        return die() if is_now("step") else advance(trainer, state)

    def timed_save(*arguments):
        if is_now("save"):
            threading.Timer(float(delay), die).start()
        save(*arguments)

    def on_audit(event, arguments):
        is_change = event in CHANGES or (event == "open" and "w" in (arguments[1] or ""))
        if is_change and workdir in str(arguments[0]) and is_now("write"):
            die()

    if moment:
        Trainer.advance, checkpoints.Checkpoints.save = two_steps, timed_save
        trial.SECONDS_BETWEEN_CHECKPOINTS = 0
        sys.addaudithook(on_audit)
    tiny.run(EXPERIMENT, workdir=workdir)


if __name__ == "__main__":
    main(*sys.argv[1:])
