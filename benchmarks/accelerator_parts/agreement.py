"""Do short trainings end on the accelerator as they do on the CPU?"""

from functools import partial

import numpy as np
from numpy.linalg import norm

from accelerator_parts import datasets
from accelerator_parts.bench import Bench

GENTLE = {"optimizer.learning_rate": 0.01}  # large steps would blow rounding errors up
GENTLE_GROUPS = {
    "*/bias": {"name": "sgd", "learning_rate": 0.1},
    "head/kernel": {"name": "sgd", "learning_rate": 0.01},
}
# model: (the experiment, its overrides)
CASES = {
    "airbench94": ("speedrun", {"model.width": 0.125, "optimizer.groups": GENTLE_GROUPS, **GENTLE}),
    "resnet20": (
        "baseline",
        {"model": "resnet20", "model.depths": (1, 1, 1), "model.downsample": "blur,avg", **GENTLE}
        | {"augment": ("flip", "shift", "cutout")},
    ),
    "all_cnn_c": (
        "baseline",
        {"model": "all_cnn_c", "model.width": 0.25, "augment": ("shift", "mixup"), **GENTLE},
    ),
    "vgg11": (
        "baseline",
        {"model": "vgg11", "model.stem": "small", "model.norm": "batch", "model.width": 0.125}
        | {"model.downsample": "max,l2,max_blur,space_to_depth,mixed", "augment": (), **GENTLE},
    ),
}
# Each array of weights is judged alone, so a lost gradient scores 1 and a wrong sign 2.
TOLERANCES = {
    "float32": {"weights": 0.05, "training loss": 0.002, "test losses": 0.02},
    "bfloat16": {"weights": 0.7, "training loss": 0.03, "test losses": 0.2},
}


def largest_difference(
    found: dict[str, np.ndarray], wanted: dict[str, np.ndarray]
) -> tuple[float, str]:
    """As a share of the wanted array's norm, and that array's name. NaN is the largest."""
    names = list(wanted)
    shares = [norm(found[name] - wanted[name]) / norm(wanted[name]) for name in names]
    worst = np.argmax(shares)
    return float(shares[worst]), names[worst]


def differences(bench: Bench, model: str) -> dict[str, dict[str, tuple[float, str]]]:
    job = "short_trainings.train", *CASES[model], datasets.write_sample(bench.scratch)
    stands_in = bench.platform == "cpu"
    as_accelerator = {"CNNLAB_STOCK_OPS": "1", "JAX_NUM_CPU_DEVICES": "1"} if stands_in else {}
    outcomes = bench.call(*job, list(TOLERANCES), stands_in, **as_accelerator)
    wanted = bench.call(*job, ["float32"], False, JAX_PLATFORMS="cpu")["float32"]
    return {
        dtype: {name: largest_difference(outcome[name], wanted[name]) for name in wanted}
        for dtype, outcome in outcomes.items()
    }


def run(bench: Bench) -> None:
    rows = []
    for model in bench.models(CASES, when_tiny=["airbench94"]):
        found = bench.kept(f"agreement of {model}", "cnnlab", partial(differences, bench, model))
        for dtype, errors in (found or {}).items():
            pairs = [(errors[name][0], limit) for name, limit in TOLERANCES[dtype].items()]
            agrees = all(error <= limit for error, limit in pairs)  # NaN does not
            if not agrees:
                bench.fail(f"{model} in {dtype} disagrees with the CPU.")
            cells = (f"{error:.1e} ({limit:g})" for error, limit in pairs)
            rows.append([model, dtype, *cells, errors["weights"][1], "met" if agrees else "MISSED"])
    notes = [
        "Each cell is the relative difference from the CPU's float32, and its tolerance.",
        "For the weights it is that of their change, in the array where it is largest.",
    ]
    if bench.platform == "cpu":
        notes += ["The stock operations and the on-device loops stood in for an accelerator."]
    heading = ["model", "dtype", *TOLERANCES["float32"], "worst array", "target"]
    bench.report("Agreement with the CPU", heading, rows, *notes)
