"""Two real processes with two devices each, on loopback, against one process."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import tiny

ROOT, EXPERIMENT = Path(__file__).parents[2], Path(__file__).with_name("two_hosts.py")


@pytest.fixture
def start_hosts(tmp_path):
    """Each host gets a workdir of its own, so nothing can rest on a disk in common."""
    started = []

    def start(first=None, second=None, flags=()):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        shared = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
        shared |= {"PYTHONPATH": str(ROOT), "JAX_NUM_CPU_DEVICES": "2"}
        shared |= {"JAX_COORDINATOR_BIND_ADDRESS": address}
        for index, own in enumerate([first, second]):
            command = [
                sys.executable,
                ROOT / "launch.py",
                f"--experiment={EXPERIMENT}",
                "--noreport",
            ]
            command += [f"--workdir={tmp_path / str(index)}", *flags * index]
            command += [f"--coordinator={address}", "--hosts=2", f"--host_index={index}"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            started.append(subprocess.Popen(command, env=shared | (own or {}), **pipes))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(hosts, status=0):
    printed = [host.communicate(timeout=120)[0] for host in hosts]
    assert [host.returncode for host in hosts] == [status] * 2, "\n".join(printed)
    return printed


def stopping(step, number):
    return {"STOP_AT": str(step), "STOP_WITH": "0"}, {
        "STOP_AT": str(step),
        "STOP_WITH": str(number),
    }


def test_two_hosts_equal_one_process_through_a_kill_and_a_sigterm(start_hosts, tmp_path):
    first, second = start_hosts(*stopping(4, signal.SIGKILL.value))
    assert second.wait(120) == -signal.SIGKILL
    first.kill()  # as a scheduler would. Left alone, it ends after JAX's 100 s heartbeat timeout
    first.wait()
    finish(start_hosts(*stopping(7, signal.SIGTERM.value)), status=130)
    (begun,) = (path.parents[1] for path in (tmp_path / "0").glob("*/*/checkpoints/8"))
    assert not (begun / "result.json").exists()
    streaming = {"CNNLAB_RESIDENT_MB": "0"}
    printed = finish(start_hosts(streaming, streaming))
    assert "on each of 2 hosts" in printed[0]
    assert "Trials:" not in printed[1]
    assert not (tmp_path / "1").exists()

    tiny.run(EXPERIMENT, workdir=tmp_path / "alone")
    for trial in ("plain/seed_0", "searched/seed_0"):
        folders = tmp_path / "0", tmp_path / "alone"
        tiny.assert_same(*(tiny.saved_state(folder, trial) for folder in folders), 5e-5)
        tiny.assert_same(*(dict(np.load(f / trial / "test_scores.npz")) for f in folders), 5e-5)


def test_hosts_that_were_told_different_things_refuse(start_hosts):
    printed = finish(start_hosts(flags=("--set=epochs=3",)), status=2)
    assert all("The hosts differ" in text for text in printed)
