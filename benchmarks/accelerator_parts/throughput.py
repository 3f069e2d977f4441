"""Training images per second in bfloat16, beside stock Flax and compiled PyTorch."""

import itertools
from functools import partial
from typing import Any

from accelerator_parts.bench import Bench, cell
from frameworks.networks import NETWORKS

BATCHES = {"lenet5": 512, "resnet20": 512, "all_cnn_c": 512, "resnet18": 512, "resnet50": 256}
EPOCH_IMAGES = {32: 50_000, 224: 5_000}  # by the images' side
MATRIX_SIDE = 8192
TINY_BATCH, TINY_MATRIX_SIDE = 16, 256
FLOPS_PER_MAC = 6  # a product and a sum, forward and for each of two gradients
DTYPE = "bfloat16"


def speed(bench: Bench, model: str, batch_size: int, side: str) -> dict[str, Any]:
    work = model, batch_size, DTYPE
    if side == "cnnlab":
        images = EPOCH_IMAGES[NETWORKS[model].image_shape[0]]
        batches = 4 if bench.tiny else max(1, round(images / batch_size))
        measurement, macs = bench.call("with_cnnlab.time_epochs", *work, batches)
        return measurement._asdict() | {"macs": macs}
    if side == "flax":
        return bench.call("with_flax.time_step", *work)._asdict()
    settings = bench.torch_device, bench.compiler(side)
    return bench.call("with_torch.time_step", *work, *settings)._asdict()


def run(bench: Bench) -> None:
    models = bench.models(BATCHES, when_tiny=["lenet5"])
    torches = bench.peers("torch_compiled", "torch_tuned")
    sides, given = ["cnnlab", "flax", *torches], bench.options.batch_size
    batches = {model: given or (TINY_BATCH if bench.tiny else BATCHES[model]) for model in models}
    matrix_side = TINY_MATRIX_SIDE if bench.tiny else MATRIX_SIDE
    peak = bench.kept("the peak", "cnnlab", partial(bench.call, "card.peak_flops", matrix_side))

    found = {model: dict[str, Any]() for model in models}
    slow_last = sorted(itertools.product(models, sides), key=lambda pair: pair[1] == "torch_tuned")
    for model, side in slow_last:
        work = partial(speed, bench, model, batches[model], side)
        if result := bench.kept(f"throughput of {model} at batch {batches[model]}", side, work):
            found[model][side] = result

    rows = []
    for model, results in found.items():
        if len({result["params"] for result in results.values()}) > 1:
            bench.fail(f"{model} does not have the same parameters on every side.")
        speeds = {side: result["images_per_second"] for side, result in results.items()}
        ours, theirs = speeds.get("cnnlab"), [speeds[side] for side in torches if side in speeds]
        ratio = ours / max(theirs) if ours and theirs else None
        share = ours and peak and ours * FLOPS_PER_MAC * results["cnnlab"]["macs"] / peak
        rows.append(
            [
                *(model, str(NETWORKS[model].image_shape[0]), str(batches[model])),
                *(cell(speeds.get(side), ",.0f") for side in sides),
                *(cell(ratio, ".2f"), cell(share, ".1%")),
                bench.verdict(ratio and ratio >= 1, len(theirs) == len(torches)),
            ]
        )
    bench.report(
        "Training images per second in bfloat16",
        ["model", "pixels", "batch", *sides, "x PyTorch", "cnnlab's share of the peak", "target"],
        rows,
        "The target: no model is slower than the faster compiled PyTorch.",
        "cnnlab trains whole epochs, drawing each batch. The peers repeat one ready batch.",
        f"The peak is {cell(peak and peak / 1e12, ',.2f')} TFLOP/s, at side {matrix_side:,}.",
    )
