"""The `paper` preset of `all_conv_net`, over as many commands as it takes."""

import json
import shutil
import statistics
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from accelerator_parts.bench import Bench, cell
from frameworks.processes import Failed, Stopped

VARIANTS = ("all_cnn_c", "convpool_cnn_c", "cnn_c", "strided_cnn_c")  # the target is the first's
SEEDS, RATE, TARGET_ERROR = 3, 0.05, 9.75
TINY = {"model.width": 0.125, "image_size": 16, "epochs": 12}


def train(bench: Bench, workdir: Path, variant: str, seeds: int) -> None:
    flags = {"experiment": "all_conv_net", "preset": "paper", "workdir": workdir}
    flags |= {"variants": variant, "seeds": seeds}
    overrides = {} if bench.options.search else {"optimizer.learning_rate": RATE}
    launch = partial(bench.launch, flags, overrides | (TINY if bench.tiny else {}), {})
    if bench.tiny:  # an early deadline, to try saving and resuming
        shutil.rmtree(workdir / variant, ignore_errors=True)
        with suppress(Stopped):
            launch(stop=lambda: any(workdir.glob(f"{variant}/*/metrics.jsonl")))
        if not bench.is_late() and not any(workdir.glob(f"{variant}/*/checkpoints/[0-9]*")):
            raise Failed("The launcher left no checkpoint when it was stopped.")
    launch()


def ended(folder: Path, seeds: int) -> list[dict[str, Any]]:
    """The rows of a variant's trials, but for failed ones, which the launcher tries again."""
    paths = (folder / f"seed_{seed}" / "result.json" for seed in range(seeds))
    rows = (json.loads(path.read_text()) for path in paths if path.exists())
    return [row for row in rows if row["status"] != "failed"]


def progress(folder: Path) -> list[str]:
    return [
        f"{curves.parent.name} is past epoch {len(curves.read_text().splitlines())}"
        for curves in sorted(folder.glob("*/metrics.jsonl"))
        if not curves.with_name("result.json").exists()
    ]


def run(bench: Bench) -> None:
    seeds = bench.options.seeds or (1 if bench.tiny else SEEDS)
    workdir = bench.folder / ("paper-search" if bench.options.search else "paper")
    rows, verdict, study = [], bench.verdict(None), workdir / "study.json"
    for variant in bench.models(VARIANTS, when_tiny=VARIANTS[:1]):
        if len(ended(workdir / variant, seeds)) < seeds:
            work = partial(train, bench, workdir, variant, seeds)
            bench.attempt(f"the paper's {variant}", "cnnlab", work)
        trials = ended(workdir / variant, seeds)
        errors = [100 * (1 - row["test_accuracy"]) for row in trials if row["status"] == "ok"]
        mean = statistics.mean(errors) if errors else None
        if variant == VARIANTS[0] and trials:
            is_met = len(errors) == len(trials) and round(mean, 6) <= TARGET_ERROR
            verdict = bench.verdict(is_met, len(trials) == seeds)
        published = json.loads(study.read_text())["published"]["errors"] if study.exists() else {}
        each = [f"{error:.2f}" for error in errors]
        each += [row["status"] for row in trials if row["status"] != "ok"]
        state = "; ".join([f"{len(trials)} of {seeds} ended", *progress(workdir / variant)])
        figures = cell(mean, ".2f"), cell(published.get(variant), ".2f")
        rows.append([variant, *figures, ", ".join(each), state])
    bench.report(
        "The All Convolutional Net, by the paper's recipe",
        ["variant", "mean error, %", "the paper's", "each seed", "trials"],
        rows,
        f"The target is {TARGET_ERROR}% or less for {VARIANTS[0]}: {verdict}.",
        f"The learning rate is {'searched for' if bench.options.search else RATE}. "
        f"The study and its report are in {workdir}.",
    )
