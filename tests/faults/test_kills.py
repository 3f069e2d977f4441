"""SIGKILL at seeded random moments. CNNLAB_TEST_KILLS sets how many."""

import itertools
import os
import random
import signal
from pathlib import Path

from tests import tiny
from tests.faults import victim

KILLS = int(os.environ.get("CNNLAB_TEST_KILLS", "3"))
MOST_EVENTS = {"step": 12, "save": 10, "write": 70}


def test_a_killed_study_ends_as_if_it_had_never_stopped(python, tmp_path):
    tiny.run(victim.EXPERIMENT, workdir=tmp_path / "unbroken", quiet=True)
    expected, chance = tiny.contents(tmp_path / "unbroken"), random.Random(0)
    assert len(expected) > 30
    moments, kills = itertools.cycle(MOST_EVENTS), 0
    for study in itertools.count():
        workdir = tmp_path / str(study)
        while kills < KILLS:
            moment = next(moments)
            when = moment, chance.randint(1, MOST_EVENTS[moment]), chance.uniform(0, 0.05)
            done = python(Path(victim.__file__), workdir, *when, check=False)
            if done.returncode == 0:  # there was not that much left to do
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            kills += 1
        tiny.run(victim.EXPERIMENT, workdir=workdir, quiet=True)
        assert tiny.contents(workdir) == expected
        if kills == KILLS:
            break
