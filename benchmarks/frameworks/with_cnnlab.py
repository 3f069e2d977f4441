"""cnnlab's side, with the settings that a run makes: steps, epochs and trials."""

import csv
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import cnnlab
from cnnlab import Config, Experiment, Optimizer
from cnnlab.data import from_arrays, preprocessing
from cnnlab.models import create
from cnnlab.study.layout import RESULT_FILE, Job
from cnnlab.study.plan import Variant
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training import allocator, cpu, devices, parallel, platforms
from cnnlab.training.resident import Resident
from cnnlab.training.step import State
from cnnlab.training.trainer import Trainer
from frameworks import with_flax
from frameworks.networks import LEARNING_RATE, MOMENTUM, NETWORKS
from frameworks.processes import launch
from frameworks.timing import Measurement, measure, warm_trials


def planned(request: Request) -> tuple[Variant, Trainer]:
    """For a request with one variant."""
    (variant,) = make_plan(request).variants.values()
    config, dataset = variant.config, variant.dataset
    feed = Resident.place(dataset, preprocessing.fit(config.preprocess, dataset.train.images))
    config = replace(config, dtype=config.dtype or devices.default_dtype())
    return variant, Trainer(config, dataset, feed)


def advanced(trainer: Trainer, state: State, steps: int) -> State:
    """`steps` must reach the end of an epoch or of the training, where a trainer stops."""
    while steps > 0:
        state, count, _ = trainer.advance(state)
        steps -= count
    return state


def noise(name: str, count: int) -> dict[str, np.ndarray]:
    shape, classes = NETWORKS[name].image_shape, NETWORKS[name].classes
    labels = np.arange(count) % classes
    images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    return {"x_train": images, "y_train": labels, "x_test": images[:10], "y_test": labels[:10]}


def plain_sgd(
    name: str, batch_size: int, dtype: Any, batches: int, of_flax: bool = False
) -> Request:
    model = with_flax.Network(name) if of_flax else create(name, **NETWORKS[name].fields)
    dataset = from_arrays(**noise(name, batches * batch_size))
    all_classes = tuple(map(str, range(NETWORKS[name].classes)))  # a few images cannot show them
    dataset = dataset.changed(class_names=all_classes)
    optimizer = Optimizer("sgd", LEARNING_RATE, MOMENTUM, schedule="constant")
    config = Config(model, dataset, optimizer, 100_000, batch_size, dtype=dtype, augment=())
    return Request(Experiment(config))


def time_step(name: str, batch_size: int, dtype: str, of_flax: bool = False) -> Measurement:
    """The bare step, on the CPU. `of_flax` builds the model of Flax's own layers."""
    cpu.prepare()
    variant, trainer = planned(plain_sgd(name, batch_size, dtype, 4, of_flax))
    parts = trainer.feed.training_parts(variant.dataset, batch_size, 0, range(1))
    state, part = trainer.start(0), next(parts)
    shared, start = (trainer.feed, parallel.replicate(np.int32(1))), time.perf_counter()
    trainer.step.compile(state, shared, part)
    compile_seconds = time.perf_counter() - start

    def steps(count: int) -> None:
        nonlocal state
        for _ in range(count):
            state = trainer.step(state, shared, part)
        jax.block_until_ready(state)
        tidy()

    with allocator.memory_kept(trainer.step.host_bytes) as tidy:
        most = parallel.max_steps_in_flight()
        return measure(steps, batch_size, variant.cost.params, compile_seconds, most)


def time_epochs(name: str, batch_size: int, dtype: str, batches: int) -> tuple[Measurement, int]:
    """Whole epochs by the clock, with the host's work between them; and the MACs of an image."""
    platforms.start(None)
    variant, trainer = planned(plain_sgd(name, batch_size, dtype, batches))
    state = trainer.start(0)

    def epochs(count: int) -> None:
        nonlocal state
        state = advanced(trainer, state, count * trainer.steps_per_epoch)

    images = trainer.steps_per_epoch * batch_size
    return measure(epochs, images, variant.cost.params), variant.cost.macs


def time_launcher(name: str, batch_size: int, steps: int) -> float:
    """The images per second in results.csv, with flips and shifts on."""
    with tempfile.TemporaryDirectory() as folder:
        data, workdir = Path(folder, "noise.npz"), Path(folder, "run")
        np.savez(data, **noise(name, steps * batch_size))
        settings = {"model": name, "batch_size": batch_size, "epochs": 1, "augment": "flip,shift"}
        settings |= {"optimizer.learning_rate": LEARNING_RATE}
        settings |= {f"model.{field}": value for field, value in NETWORKS[name].fields.items()}
        launch({"experiment": "baseline", "dataset": data, "workdir": workdir}, settings, {})
        (row,) = csv.DictReader((workdir / "results.csv").read_text().splitlines())
    return float(row["images_per_second"])


def time_speedrun(data: Path, seeds: int, overrides: Mapping[str, Any]) -> dict[str, list[float]]:
    """Warm trials, and what each further seed of a study costs beyond its training steps."""
    platforms.start(None)
    choice = {"preset": "standard", "variants": ("max",), "seeds": seeds}
    overrides = {**overrides, "dataset": data}
    _, trainer = planned(Request("speedrun", **choice, overrides=overrides))

    def trial(seed: int) -> float:
        state = advanced(trainer, trainer.start(seed), trainer.steps)
        return float(trainer.score(state.variables, "test")["tta_accuracy"].mean())

    trials = warm_trials(trial, seeds)
    with tempfile.TemporaryDirectory() as folder:
        study = cnnlab.run("speedrun", **choice, overrides=overrides, workdir=folder, report=False)
        last_files = (Path(folder, Job("max", seed).folder, RESULT_FILE) for seed in range(seeds))
        whole = np.diff([path.stat().st_mtime for path in last_files])
    training = [row["train_seconds"] for row in study.rows[1:]]
    return trials | {"fixed_seconds": (whole - training).tolist()}
