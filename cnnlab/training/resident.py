"""A data set that lives on the devices as uint8. The host sends only each epoch's order."""

import itertools
import sys
from collections.abc import Iterator

import flax.struct
import jax.numpy as jnp
import numpy as np
from jax import Array

from cnnlab.data import Dataset
from cnnlab.data.lazy_array import join
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.training import parallel
from cnnlab.training.order import count_batches, epoch_order, in_batches
from cnnlab.training.step import Batch


@flax.struct.dataclass
class Resident:
    """The splits, one after another, so that one compiled program can score any of them."""

    pixels: Array | np.ndarray  # (N, H * W * C): flat, because accelerators pad a short last axis
    labels: Array | np.ndarray
    preprocess: Preprocessing

    @staticmethod
    def place(dataset: Dataset, preprocess: Preprocessing) -> "Resident":
        splits = dataset.splits.values()
        labels = np.concatenate([split.labels for split in splits])
        pixels = join([split.images for split in splits]).reshape(len(labels), -1)
        return parallel.replicate(Resident(pixels, labels, preprocess))

    @property
    def loops(self) -> bool:
        return parallel.loops_are_fast()

    def training_parts(
        self, dataset: Dataset, batch_size: int, seed: int, steps: range
    ) -> Iterator[Array]:
        examples = len(dataset.train)
        per_epoch = count_batches(examples, batch_size)
        for epoch, its_steps in itertools.groupby(steps, lambda step: step // per_epoch):
            order = parallel.distribute(epoch_order(seed, epoch, examples, batch_size))
            yield from (order for _ in its_steps)

    def scoring_parts(self, dataset: Dataset, batch_size: int, split: str) -> Iterator[Array]:
        sizes = {name: len(examples) for name, examples in dataset.splits.items()}
        start = sum(list(sizes.values())[: list(sizes).index(split)])
        batches = in_batches(start + np.arange(sizes[split]), batch_size)
        return map(parallel.distribute, batches[None] if self.loops else batches[:, None])

    def parts_in_flight(self, batch_size: int) -> int:
        return sys.maxsize

    def draw(self, part: Array, step: Array | int) -> Batch:
        indices = part[step % len(part)]
        images = self.preprocess.to_floats(self.pixels[indices])
        return Batch(images, jnp.asarray(self.labels[indices]), indices)
