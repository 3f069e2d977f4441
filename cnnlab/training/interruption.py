"""Holding Ctrl-C and SIGTERM back until the trial is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cnnlab.errors import explain


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Sets the event at the first signal, and raises KeyboardInterrupt at the end of the block.

    A second signal acts at once.
    """
    requested = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request(*_: Any) -> None:
        requested.set()
        restore()

    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested
    except Exception as error:
        if not requested.is_set():
            raise
        raise KeyboardInterrupt(f"The last save failed. {explain(error)}") from error
    finally:
        restore()
    if requested.is_set():
        raise KeyboardInterrupt
