"""Training speed on the CPU, beside PyTorch and stock Flax. Needs PyTorch, and a quiet machine.

  python benchmarks/cpu [steps] [bfloat16] [flax_layers] [launcher] [sizes] [--models a,b]

Each measurement runs in a new process. With no part named, all run, in about 50 minutes.
"""

import argparse
import sys
from functools import cache
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

from frameworks.networks import NETWORKS
from frameworks.processes import call

BATCH = 128
MODELS = [name for name, network in NETWORKS.items() if network.image_shape[0] == 32]
TORCH_COMPILERS = (None, {"mode": "default"})
ON_THE_CPU = {"JAX_PLATFORMS": "cpu"}
# What a cnnlab run sets for itself, PyTorch gets too.
KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
}
OF_FLAX_LAYERS = ("convpool_cnn_c", "vgg16", "resnet20", "lenet5")
LAUNCHER_STEPS = {"all_cnn_c": 60, "resnet20": 120, "lenet5": 1500}


@cache
def time_step(framework: str, name: str, dtype: str) -> Any:
    return call(f"with_{framework}.time_step", name, BATCH, dtype, environment=ON_THE_CPU)


def time_torches(name: str, dtype: str) -> list[Any]:
    """Eager, then compiled."""
    job = "with_torch.time_step", name, BATCH, dtype, "cpu"
    return [call(*job, compiler, environment=KEEP_MEMORY) for compiler in TORCH_COMPILERS]


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def steps(models: list[str]) -> None:
    heading(
        *("float32, images/s", "cnnlab", "PyTorch", "compiled", "Flax", "x PyTorch", "x Flax"),
        *("peak MB, cnnlab / Flax", "compile s, cnnlab / Flax"),
    )
    for name in models:
        ours, flax = time_step("cnnlab", name, "float32"), time_step("flax", name, "float32")
        all_four = [ours, *time_torches(name, "float32"), flax]
        assert len({one.params for one in all_four}) == 1, f"{name} is not the same in each"
        speeds = [one.images_per_second for one in all_four]
        row(
            name,
            *(f"{speed:,.0f}" for speed in speeds),
            f"{speeds[0] / max(speeds[1:3]):.2f}",
            f"{speeds[0] / speeds[3]:.2f}",
            f"{ours.peak_megabytes:,.0f} / {flax.peak_megabytes:,.0f}",
            f"{ours.compile_seconds:.1f} / {flax.compile_seconds:.1f}",
        )


def bfloat16(models: list[str]) -> None:
    heading("bfloat16, images/s", "cnnlab", "x its float32", "PyTorch", "compiled", "x PyTorch")
    for name in models:
        narrow, wide = (
            time_step("cnnlab", name, t).images_per_second for t in ("bfloat16", "float32")
        )
        against_torch = ["", "", ""]
        if name == "all_cnn_c":
            peers = [one.images_per_second for one in time_torches(name, "bfloat16")]
            against_torch = [*(f"{speed:,.0f}" for speed in peers), f"{narrow / max(peers):.2f}"]
        row(name, f"{narrow:,.0f}", f"{narrow / wide:.2f}", *against_torch)


def flax_layers(models: list[str]) -> None:
    heading("images/s", "Flax's layers", "x with the stock operations", "x cnnlab's layers")
    for name in (name for name in models if name in OF_FLAX_LAYERS):
        job = "with_cnnlab.time_step", name, BATCH, "float32", True
        speed, stock = (
            call(*job, environment=ON_THE_CPU | {"CNNLAB_STOCK_OPS": flag}).images_per_second
            for flag in "01"
        )
        ours = time_step("cnnlab", name, "float32").images_per_second
        row(name, f"{speed:,.0f}", f"{speed / stock:.2f}", f"{speed / ours:.2f}")


def launcher(models: list[str]) -> None:
    heading("images/s", "launcher", "share of the bare step")
    for name in (name for name in models if name in LAUNCHER_STEPS):
        job = "with_cnnlab.time_launcher", name, BATCH, LAUNCHER_STEPS[name]
        speed = call(*job, environment=ON_THE_CPU)
        bare = time_step("cnnlab", name, "float32").images_per_second
        row(name, f"{speed:,.0f}", f"{speed / bare:.0%}")


def sizes(_: list[str]) -> None:
    from other_sizes import OPERATIONS, SIZES, speedups

    heading("x stock, forward / with gradients", *(f"{batch} of {side}" for batch, side in SIZES))
    for name in OPERATIONS:
        row(
            name, *(" / ".join(f"{ratio:.2f}" for ratio in speedups(name, *size)) for size in SIZES)
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, bfloat16, flax_layers, launcher, sizes)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--models", default=",".join(MODELS))
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given.models.split(","))
