"""Keeping a step's working memory in the process. Only glibc has these settings.

XLA allocates it anew at every step, and glibc hands so large a block back to the system each time.
Faulting its pages in again can take as long as the step.
"""

import ctypes
import math
import mmap
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -3, -4, -8  # `mallopt`'s names
# Once set, the thresholds stop adapting, so they are left at the most that they adapt to.
AFTERWARDS = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 65536}
MOST_SHARE_OF_MEMORY = 1 / 4  # a kept heap can fragment to three times the working memory
SPARE_BYTES = 2**28
SOON = 30.0  # seconds: a heap that grows back within them is allowed twice the room
MOST_SHARE_ALLOWED = 1 / 6  # of the memory, by such doubling


def use_one_heap() -> None:
    """Call before JAX starts its threads: the heaps that they would get hold 64 MB at most."""
    if glibc := _glibc():
        glibc.mallopt(ARENA_MAX, 1)


@contextmanager
def memory_kept(working_bytes: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call between steps, which limits the heap's growth.

    A small allocation in the wrong place drives the next step's block to fresh pages.
    """
    glibc = _glibc()
    if not glibc or not 0 < working_bytes < MOST_SHARE_OF_MEMORY * _physical_bytes():
        yield lambda: None
        return
    glibc.mallopt(MMAP_MAX, 0)
    glibc.mallopt(TRIM_THRESHOLD, -1)
    # A fenced gap with room to spare makes that rarer. Neither costs memory until it is written to.
    gap, fence = (glibc.malloc(working_bytes * 5 // 4) for _ in range(2))
    glibc.free(gap)
    allowance, baseline, trimmed_at = 2 * working_bytes + SPARE_BYTES, _held_bytes(), -math.inf
    most_allowed = max(allowance, int(MOST_SHARE_ALLOWED * _physical_bytes()))

    def give_back_abandoned_pages() -> None:
        nonlocal allowance, baseline, trimmed_at
        if _held_bytes() > baseline + allowance:
            glibc.malloc_trim(0)
            if time.monotonic() < trimmed_at + SOON:  # those pages were not abandoned after all
                allowance = min(2 * allowance, most_allowed)
            baseline, trimmed_at = _held_bytes(), time.monotonic()

    try:
        yield give_back_abandoned_pages
    finally:
        glibc.free(fence)
        for setting, value in AFTERWARDS.items():
            glibc.mallopt(setting, value)
        glibc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    glibc = ctypes.CDLL(None)
    glibc.malloc.argtypes, glibc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    glibc.free.argtypes = [ctypes.c_void_p]
    return glibc


def _physical_bytes() -> int:
    """The machine's, or the container's if that has less."""
    limits = (path.read_text().strip() for path in Path("/sys/fs/cgroup").glob("memory.max"))
    machine = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return min([machine, *(int(limit) for limit in limits if limit != "max")])


def _held_bytes() -> int:
    """Resident, and not part of a file."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * mmap.PAGESIZE
