"""A study of 4 variants from start to report, beside a PyTorch loop. Nothing is compiled yet."""

import csv
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from accelerator_parts.bench import Bench, cell
from accelerator_parts.speedrun import SEEDS, TINY
from frameworks.processes import Failed

CACHES = ("CNNLAB_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
VARIANTS, TINY_VARIANTS = ("max", "avg", "blur", "strided_conv"), ("max", "avg")
TARGET_RATIO = 2


def time_study(bench: Bench, names: tuple[str, ...], seeds: int, side: str) -> dict[str, Any]:
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    cold = {name: tempfile.mkdtemp(dir=folder) for name in CACHES}
    cold |= {"JAX_COMPILATION_CACHE_DIR": None}
    data, overrides, workdir = bench.cifar10, TINY if bench.tiny else {}, folder / "study"
    start = time.perf_counter()
    if side == "cnnlab":
        flags = {"experiment": "speedrun", "preset": "standard", "seeds": seeds, "workdir": workdir}
        bench.launch(flags | {"variants": ",".join(names)}, overrides, cold)
        return {"seconds": time.perf_counter() - start, "variants": read_variants(workdir)}
    settings = overrides, bench.torch_device, bench.compiler(side)
    variants = bench.call("torch_speedrun.run_study", data, names, seeds, *settings, **cold)
    return {"seconds": time.perf_counter() - start, "variants": variants}


def read_variants(workdir: Path) -> dict[str, dict[str, Any]]:
    """In the form that the PyTorch loop gives."""
    if not (workdir / "report.html").exists():
        raise Failed("The launcher wrote no report. It needs matplotlib and jinja2.")
    variants: dict[str, dict[str, Any]] = {}
    for row in csv.DictReader((workdir / "results.csv").read_text().splitlines()):
        if row["status"] == "diverged":  # it would have saved time
            raise Failed(f"{row['variant']}, seed {row['seed']}: {row['problem']}")
        curves = workdir / row["variant"] / f"seed_{row['seed']}" / "metrics.jsonl"
        steps = json.loads(curves.read_text().splitlines()[-1])["step"]
        new = {"params": int(row["params"]), "steps": steps, "accuracies": []}
        variant = variants.setdefault(row["variant"], new)
        variant["accuracies"].append(float(row["test_tta_accuracy"]))
    return variants


def run(bench: Bench) -> None:
    seeds = bench.options.seeds or (1 if bench.tiny else SEEDS)
    names = TINY_VARIANTS if bench.tiny else VARIANTS
    peers = bench.peers("torch_eager") + ([] if bench.tiny else bench.peers("torch_compiled"))
    rows, seconds, sizes = [], {}, []
    for side in ("cnnlab", *peers):
        work = partial(time_study, bench, names, seeds, side)
        if found := bench.kept(f"study with {seeds} seeds", side, work):
            seconds[side], variants = found["seconds"], sorted(found["variants"].items())
            sizes.append({name: (one["params"], one["steps"]) for name, one in variants})
            means = (f"{name} {statistics.mean(one['accuracies']):.2%}" for name, one in variants)
            rows.append([side, f"{seconds[side]:.1f}", ", ".join(means)])
    if any(size != sizes[0] for size in sizes):
        bench.fail(f"The sides differ in their variants' (parameters, steps): {sizes}")

    theirs = [seconds[side] for side in peers if side in seconds]
    ratio = min(theirs) / seconds["cnnlab"] if theirs and "cnnlab" in seconds else None
    verdict = bench.verdict(ratio and ratio >= TARGET_RATIO, len(theirs) == len(peers))
    bench.report(
        f"A study of {len(names)} variants x {seeds} seeds",
        ["side", "seconds, with compilation", "mean accuracy"],
        rows,
        f"cnnlab has {cell(ratio, '.2f')} times the fastest peer's speed. "
        f"The target is {TARGET_RATIO}: {verdict}.",
    )
