"""Whole commands on timm's resnet18, from the start of Python to its exit.

  python benchmarks/inference.py predict      1,000 JPEGs, beside timm; needs ".[parity]"
  python benchmarks/inference.py visualize    on one photograph, and on a folder

`--quick` makes each a small fraction of its size. `--images N` sets the number of JPEGs.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data_loading import CORES, empty_cache, photo

WEIGHTS = "timm/resnet18.a1_in1k"
CNNLAB = "import sys; from cnnlab.cli import main; sys.exit(main())"
TIMM = """
import csv, sys, time
import timm, torch
start = time.perf_counter()
weights, folder, out, batch_size, workers = sys.argv[1:]
model = timm.create_model(f"hf-hub:{weights}", pretrained=True).eval()
model = model.to(memory_format=torch.channels_last)
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
images = timm.data.ImageDataset(folder, transform=transform)
loader = torch.utils.data.DataLoader(images, int(batch_size), num_workers=int(workers))
with torch.inference_mode():
    chances = [model(x.to(memory_format=torch.channels_last)).softmax(-1) for x, _ in loader]
with open(out, "w") as file:
    best = torch.cat(chances).max(-1).values.tolist()
    csv.writer(file).writerows([("path", "probability"), *zip(images.filenames(True), best)])
print(time.perf_counter() - start)
"""
TIMM_SETTINGS = [(8, 0), (16, CORES)]  # batch size and loader processes; the better one counts
# PyTorch gets the allocator settings that cnnlab gives itself.
KEPT_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_ARENA_MAX": "1",
}


def timed(script: str, *arguments: object, **environment: str) -> tuple[float, str]:
    """The seconds, and what it printed."""
    command, start = [sys.executable, "-c", script, *map(str, arguments)], time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    return time.perf_counter() - start, printed


def write_photos(folder: Path, count: int) -> Path:
    photos = [photo((500, 375), seed) for seed in range(8)]
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:06}.jpg").write_bytes(photos[number % len(photos)])
    return folder


def probabilities(path: Path) -> list[float]:
    return [float(row["probability"]) for row in csv.DictReader(path.read_text().splitlines())]


def predict(scratch: Path, count: int, rounds: int) -> None:
    folder = write_photos(scratch / "photos", count)
    ours, theirs = scratch / "cnnlab.csv", scratch / "timm.csv"
    command = "predict", "--pretrained", WEIGHTS, "--csv", ours, folder
    seconds = []
    for _ in range(rounds):
        empty_cache(scratch)
        first, later = (timed(CNNLAB, *command)[0] for _ in range(2))
        runs = [timed(TIMM, WEIGHTS, folder, theirs, *s, **KEPT_MEMORY) for s in TIMM_SETTINGS]
        whole, without_imports = min(runs)
        seconds.append((first, later, whole, float(without_imports)))
    first, later, timm, without_imports = map(statistics.median, zip(*seconds, strict=True))
    pairs = zip(probabilities(ours), probabilities(theirs), strict=True)
    difference = max(abs(our - their) for our, their in pairs)
    assert difference < 1e-3, difference
    print(
        f"predict, {count:,} JPEGs of 500x375 on {CORES} cores, median of {rounds}:\n"
        f"cnnlab {first:.1f} s at first and {later:.1f} s with its compilation cached, "
        f"timm {timm:.1f} s ({without_imports:.1f} s without its imports).\n"
        f"The top probabilities differ by at most {difference:.1e}."
    )


def visualize(scratch: Path, count: int | None) -> None:
    cases = {"one photograph": []}
    if count:
        cases[f"a folder of {count:,}"] = [write_photos(scratch / "photos", count)]
    for name, images in cases.items():
        empty_cache(scratch)
        seconds, _ = timed(CNNLAB, "visualize", "--pretrained", WEIGHTS, "--out", scratch, *images)
        assert "Not shown" not in (scratch / "visualize.html").read_text("utf-8")
        print(f"visualize, {name}, on {CORES} cores with nothing cached: {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["predict", "visualize"])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    from cnnlab.models.weights.sources import read_checkpoint

    read_checkpoint(WEIGHTS)  # so that no timing has the download in it
    with tempfile.TemporaryDirectory() as scratch:
        if given.part == "visualize":
            visualize(Path(scratch), None if given.quick else given.images)
        else:
            predict(Path(scratch), *((16, 1) if given.quick else (given.images, given.rounds)))


if __name__ == "__main__":
    main()
