"""New processes, so that each framework has the machine, and all of a card's memory, to itself."""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SECONDS_TO_SAVE = 20
LINES_OF_AN_ERROR = 60

Environment = Mapping[str, str | None]  # None unsets a variable


class Stopped(Exception):
    """A process was told to stop before it had finished."""


class Failed(Exception):
    """A measurement went wrong."""


def call(
    job: str, *arguments: Any, environment: Environment, stop: Callable[[], bool] = lambda: False
) -> Any:
    """`job` is "module.function" in this package, so that only the new process imports it."""
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder, "mailbox")
        mailbox.write_bytes(pickle.dumps(arguments))
        python(["-m", __name__, job, mailbox], environment, stop)
        return pickle.loads(mailbox.read_bytes())


def launch(
    flags: Mapping[str, Any],
    overrides: Mapping[str, Any],
    environment: Environment,
    stop: Callable[[], bool] = lambda: False,
) -> None:
    """cnnlab's launcher, as a user starts it."""
    words = [f"--{flag}={value}" for flag, value in flags.items()]
    words += [f"--set={key}={value}" for key, value in overrides.items()]
    python([ROOT / "launch.py", *words], environment, stop)


def python(words: Sequence[str | Path], environment: Environment, stop: Callable[[], bool]) -> None:
    """Once `stop()` is true the process gets SIGTERM, on which the launcher saves its trial."""
    if stop():
        raise Stopped
    paths = [ROOT / "benchmarks", ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    merged = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), **environment}
    variables = {name: value for name, value in merged.items() if value is not None}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen([sys.executable, *words], env=variables, stdout=log, stderr=log)
        try:
            while process.poll() is None:
                if stop():
                    raise Stopped
                time.sleep(0.02)
        finally:
            _end(process)
        if process.returncode:
            log.seek(0)
            last_lines = "".join(log.readlines()[-LINES_OF_AN_ERROR:])
            raise Failed(f"{last_lines}The exit status was {process.returncode}.")


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(SECONDS_TO_SAVE)
    except subprocess.TimeoutExpired:
        process.kill()


if __name__ == "__main__":
    (module, name), mailbox = sys.argv[1].split("."), Path(sys.argv[2])
    function = getattr(importlib.import_module(f"frameworks.{module}"), name)
    mailbox.write_bytes(pickle.dumps(function(*pickle.loads(mailbox.read_bytes()))))
