"""Timing steps and trials in the same way for every framework."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

WARM_UP_STEPS, LEAST_ROUNDS, LEAST_SECONDS = 3, 3, 2.0
MOST_STEPS_IN_A_ROUND = 1024


class Measurement(NamedTuple):
    images_per_second: float
    compile_seconds: float
    peak_megabytes: float
    params: int


def seconds_per_step(
    steps: Callable[[int], object], most_in_a_round: int = MOST_STEPS_IN_A_ROUND
) -> float:
    """`steps(n)` takes n steps and returns when they are done. The median of several rounds."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        steps(count)
        return (time.perf_counter() - start) / count

    last = [timed(1) for _ in range(WARM_UP_STEPS)][-1]
    count, times = min(most_in_a_round, max(1, round(0.25 / last))), list[float]()
    while len(times) < LEAST_ROUNDS or count * sum(times) < LEAST_SECONDS:
        times.append(timed(count))
    return statistics.median(times)


def measure(
    steps: Callable[[int], object],
    images_per_step: int,
    params: int,
    compile_seconds: float = 0.0,
    most_in_a_round: int = MOST_STEPS_IN_A_ROUND,
) -> Measurement:
    speed = images_per_step / seconds_per_step(steps, most_in_a_round)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Measurement(speed, compile_seconds, megabytes, params)


def warm_trials(
    trial: Callable[[int], float], seeds: int, prepare: Callable[[int], object] = lambda _: None
) -> dict[str, list[float]]:
    """`trial(seed)` gives its accuracy, which it can only know once the device is done."""
    seconds, accuracies = [], []
    for seed in (seeds, *range(seeds)):  # the first one compiles, and is left out
        prepare(seed)
        start = time.perf_counter()
        accuracies.append(trial(seed))
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds[1:], "accuracies": accuracies[1:]}
