"""Seconds to 94% on CIFAR-10, beside airbench."""

import math
import statistics
from functools import partial

from accelerator_parts.bench import Bench, cell

SEEDS, TINY_SEEDS = 10, 2
TINY = {"model.width": 0.125, "epochs": 1, "batch_size": 128}
ACCURACY, MOST_FIXED_SECONDS = 0.94, 0.2


def trials(bench: Bench, seeds: int, side: str) -> dict[str, list[float]]:
    work, overrides = (bench.cifar10, seeds), TINY if bench.tiny else {}
    if side == "cnnlab":
        return bench.call("with_cnnlab.time_speedrun", *work, overrides)
    if side.startswith("airbench"):
        return bench.call("with_airbench.time_speedrun", *work, bench.compiler(side))
    settings = bench.torch_device, bench.compiler(side)
    return bench.call("torch_speedrun.time_speedrun", *work, overrides, *settings)


def run(bench: Bench) -> None:
    seeds = bench.options.seeds or (TINY_SEEDS if bench.tiny else SEEDS)
    peers = bench.peers("torch_compiled", "airbench", "torch_tuned", "airbench_tuned")
    rows, seconds, reaches, fixed = [], {}, None, None
    for side in ("cnnlab", *peers):
        work = partial(trials, bench, seeds, side)
        if not (found := bench.kept(f"speedrun with {seeds} seeds", side, work)):
            continue
        seconds[side] = statistics.median(found["seconds"])
        mean, spread = statistics.mean(found["accuracies"]), statistics.stdev(found["accuracies"])
        rows.append([side, f"{seconds[side]:.3f}", f"{mean:.2%}", f"{spread:.2%}"])
        if side == "cnnlab":
            reaches = mean + 2 * spread / math.sqrt(seeds) >= ACCURACY
            fixed = statistics.mean(found["fixed_seconds"])

    theirs = [seconds[side] for side in peers if side in seconds]
    ratio = min(theirs) / seconds["cnnlab"] if theirs and "cnnlab" in seconds else None
    notes = [
        f"cnnlab has {cell(ratio, '.2f')} times the fastest peer's speed. The target is 1: "
        f"{bench.verdict(ratio and ratio >= 1, len(theirs) == len(peers))}.",
        f"Its mean accuracy should be {ACCURACY:.0%}, or within two standard errors below: "
        f"{bench.verdict(reaches)}.",
        f"A further seed costs {cell(fixed, '.3f')} s beyond its training steps. The target is "
        f"under {MOST_FIXED_SECONDS} s: {bench.verdict(fixed and fixed < MOST_FIXED_SECONDS)}.",
    ]
    if "airbench" not in peers:
        notes += ["The airbench package did not run: it must be installed, and needs CUDA."]
    heading = ["side", "seconds of a warm trial", f"mean accuracy of {seeds} seeds", "spread"]
    bench.report("Seconds to 94% on CIFAR-10", heading, rows, *notes)
