"""cnnlab's training step, with the settings that a run makes; and the same through the launcher."""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from networks import BATCH, LEARNING_RATE, MOMENTUM, NETWORKS, image_shape
from timing import Measurement, measure

from cnnlab import Config, Experiment, Optimizer
from cnnlab.data import from_arrays, preprocessing
from cnnlab.models import create
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training import allocator, cpu, parallel
from cnnlab.training.resident import Resident
from cnnlab.training.trainer import Trainer

LAUNCH = Path(__file__).parents[2] / "launch.py"


def noise(name: str, count: int) -> dict[str, np.ndarray]:
    images = np.random.default_rng(0).integers(0, 256, (count, *image_shape(name)), np.uint8)
    labels = np.arange(count) % 10
    return {"x_train": images, "y_train": labels, "x_test": images[:10], "y_test": labels[:10]}


def time_step(name: str, dtype: str) -> Measurement:
    cpu.prepare()
    model, dataset = create(name, **NETWORKS[name][1]), from_arrays(**noise(name, 4 * BATCH))
    optimizer = Optimizer("sgd", LEARNING_RATE, MOMENTUM, schedule="constant")
    config = Config(
        model, dataset, optimizer, epochs=1000, batch_size=BATCH, dtype=dtype, augment=()
    )
    variant = make_plan(Request(Experiment(config))).variants["base"]
    feed = Resident.place(dataset, preprocessing.fit("standardize", dataset.train.images))
    trainer = Trainer(variant.config, dataset, feed)
    state, part = trainer.start(0), next(feed.training_parts(dataset, BATCH, 0, range(1)))
    shared, start = (feed, parallel.replicate(np.int32(1))), time.perf_counter()
    trainer.step.compile(state, shared, part)
    compile_seconds = time.perf_counter() - start

    def steps(count: int) -> None:
        nonlocal state
        for _ in range(count):
            state = trainer.step(state, shared, part)
        jax.block_until_ready(state)
        tidy()

    with allocator.memory_kept(trainer.step.host_bytes) as tidy:
        return measure(steps, variant.cost.params, compile_seconds)


def time_launcher(name: str, steps: int) -> float:
    """The images per second in results.csv, with flips and shifts on."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/noise.npz", **noise(name, steps * BATCH))
        settings = {"model": name, "batch_size": BATCH, "epochs": 1, "augment": "flip,shift"}
        settings |= {"optimizer.learning_rate": LEARNING_RATE}
        settings |= {f"model.{field}": value for field, value in NETWORKS[name][1].items()}
        flags = [
            "--experiment=baseline",
            f"--dataset={folder}/noise.npz",
            f"--workdir={folder}/run",
        ]
        flags += [f"--set={key}={value}" for key, value in settings.items()]
        subprocess.run([sys.executable, LAUNCH, *flags], check=True, capture_output=True)
        (row,) = csv.DictReader(Path(folder, "run/results.csv").read_text().splitlines())
    return float(row["images_per_second"])
