"""The images, as an .npz file that every side reads."""

from pathlib import Path

import numpy as np

from cnnlab.data import Dataset, from_arrays, load
from cnnlab.data.sources import SAMPLE
from cnnlab.errors import UserError

CIFAR10_SIZES, TINY_SIZES = (50_000, 10_000), (1024, 100)


def write_cifar10(folder: Path, source: str | None, tiny: bool) -> Path:
    if tiny and source is None:
        return write_sample(folder)
    try:
        dataset = load(source or "cifar10")
    except ImportError as error:  # a bare host may lack even the library that downloads
        raise UserError(f"{error}, so give CIFAR-10 as --dataset FILE.npz.") from error
    form = len(dataset.train), len(dataset.test), dataset.image_shape, len(dataset.class_names)
    if form != (*CIFAR10_SIZES, (32, 32, 3), 10):
        raise UserError(f"The targets are for all of CIFAR-10, and --dataset is {dataset}.")
    return _write(folder / "cifar10.npz", dataset, TINY_SIZES if tiny else CIFAR10_SIZES)


def write_sample(folder: Path) -> Path:
    """The bundled images in CIFAR-10's shape, tinted, and with noise so that no two pixels tie."""
    dataset, generator, arrays = load(SAMPLE), np.random.default_rng(0), []
    for split, count in zip((dataset.train, dataset.test), TINY_SIZES, strict=True):
        chosen = generator.permutation(len(split))[:count]
        grey = np.pad(split.images[chosen], [(0, 0), (2, 2), (2, 2), (0, 0)])
        tinted = grey * generator.uniform((0.7, 0.4, 0.1), 0.75, (count, 1, 1, 3))
        noisy = tinted + generator.uniform(0, (30, 45, 60), tinted.shape)
        arrays += [noisy.astype(np.uint8), split.labels[chosen]]
    return _write(folder / "sample.npz", from_arrays(*arrays, dataset.class_names), TINY_SIZES)


def _write(path: Path, dataset: Dataset, sizes: tuple[int, int]) -> Path:
    arrays = {"class_names": np.array(dataset.class_names)}
    for name, count in zip(("train", "test"), sizes, strict=True):
        rows, split = np.arange(count), dataset.splits[name]
        arrays |= {f"x_{name}": split.images[rows], f"y_{name}": split.labels[rows].astype("int64")}
    np.savez(path, **arrays)
    return path
