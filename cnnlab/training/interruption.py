"""Holding Ctrl-C and a scheduler's signals back until the trial is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cnnlab.errors import explain


class Interrupted(KeyboardInterrupt):
    number: int = signal.SIGINT  # the signal that was held back


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Sets the event at the first signal, and raises `Interrupted` at the end of the block.

    A second signal acts at once.
    """
    requested, interrupted = threading.Event(), Interrupted()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request(number: int, _: Any) -> None:
        interrupted.number = number
        requested.set()
        restore()

    before = {number: signal.getsignal(number) for number in _signals()}
    for number in before:
        signal.signal(number, request)
    try:
        yield requested
    except Exception as error:
        if not requested.is_set():
            raise
        interrupted.args = (f"The last save failed. {explain(error)}",)
    finally:
        restore()
    if requested.is_set():
        raise interrupted


def _signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []
    notice = getattr(signal, "SIGUSR2", None)  # submitit's, before a pre-emption or a time limit
    is_expected = notice is not None and callable(signal.getsignal(notice))
    return [signal.SIGINT, signal.SIGTERM, *([notice] if notice and is_expected else [])]
