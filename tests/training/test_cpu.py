import platform

import pytest

from cnnlab.training import cpu

SCRIPT = """
import json, pathlib, sys
from cnnlab.training import cpu
from tests import tiny
cpu.cores = lambda: 4
for batch_size in (48, 18, 7):
    workdir = pathlib.Path(sys.argv[1], str(batch_size))
    status = tiny.train(workdir, batch_size=batch_size)["status"]
    print(status, len(json.loads((workdir / "base/seed_0/config.json").read_text())["devices"]))
"""


def test_cores_become_devices_and_no_batch_size_is_an_error(python, tmp_path):
    printed = python("-c", SCRIPT, tmp_path, devices=None).stdout
    assert printed.splitlines() == ["ok 4", "ok 2", "ok 1"]


def test_a_run_after_jax_has_started_uses_the_one_device(python, tmp_path):
    script = "import jax; jax.devices()" + SCRIPT.replace("(48, 18, 7)", "(48,)")
    assert python("-c", script, tmp_path, devices=None).stdout == "ok 1\n"


@pytest.mark.parametrize(
    "batch_sizes, available, count",
    [([128], 6, 4), ([128, 100], 8, 4), ([16], 8, 2), ([127], 8, 1), ([1], 2, 1)],
)
def test_devices_share_every_batch_evenly(batch_sizes, available, count):
    assert cpu.devices_for(batch_sizes, available) == count


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the settings")
def test_memory_is_kept_but_given_back_when_it_grows_and_at_the_end(python):
    script = """
import numpy as np
from cnnlab.training import allocator
allocator.SPARE_BYTES, before = 0, allocator._held_bytes()
def blocks_held():
    print(round((allocator._held_bytes() - before) / 2**27))
with allocator.memory_kept(2**27) as tidy:
    np.ones(2**27, np.uint8)
    tidy()
    blocks_held()
    [np.ones(2**27, np.uint8) for _ in range(3)]
    blocks_held()
    tidy()
    blocks_held()
    np.ones(2**27, np.uint8)
blocks_held()
"""
    assert python("-c", script).stdout.split() == ["1", "3", "0", "0"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the settings")
def test_a_heap_that_keeps_growing_back_is_left_alone(python):
    script = """
import numpy as np
from cnnlab.training import allocator
allocator.SPARE_BYTES, before = 0, allocator._held_bytes()
with allocator.memory_kept(2**26) as tidy:
    for _ in range(3):
        [np.ones(2**26, np.uint8) for _ in range(3)]
        tidy()
        print(round((allocator._held_bytes() - before) / 2**26))
"""
    assert python("-c", script).stdout.split() == ["0", "0", "3"]
