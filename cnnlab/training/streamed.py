"""A data set that stays on the host, from which Grain reads each batch ahead of its step."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

import flax.struct
import numpy as np
from absl import logging
from jax import Array

from cnnlab.data import Dataset, Split
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.training.order import count_batches, epoch_order, in_batches
from cnnlab.training.parallel import distribute, replicate
from cnnlab.training.step import Batch

BYTES_IN_FLIGHT = 64 * 2**20
BATCHES_READ_AHEAD = 8
READING_THREADS = 4

Part = tuple[Array, Array, Array]  # a batch's flat pixels, its labels and its examples' numbers


@flax.struct.dataclass
class Streamed:
    """A batch follows from its step's number, so there is no iterator state to save."""

    preprocess: Preprocessing
    loops = False

    @staticmethod
    def place(dataset: Dataset, preprocess: Preprocessing) -> "Streamed":
        return replicate(Streamed(preprocess))

    def training_parts(
        self, dataset: Dataset, batch_size: int, seed: int, steps: range
    ) -> Iterator[Part]:
        examples = len(dataset.train)
        order = lru_cache(maxsize=2)(lambda epoch: epoch_order(seed, epoch, examples, batch_size))

        def read_step(step: int) -> Part:
            epoch, place = divmod(step, count_batches(examples, batch_size))
            return _read(dataset.train, order(epoch)[place])

        return _read_ahead(read_step, steps)

    def scoring_parts(self, dataset: Dataset, batch_size: int, split: str) -> Iterator[Part]:
        examples = dataset.splits[split]
        batches = list(in_batches(np.arange(len(examples)), batch_size))
        return _read_ahead(lambda indices: _read(examples, indices), batches)

    def parts_in_flight(self, batch_size: int) -> int:
        return max(4, BYTES_IN_FLIGHT // (batch_size * math.prod(self.preprocess.stored_shape)))

    def draw(self, part: Part, step: Array | int) -> Batch:
        pixels, labels, indices = part
        return Batch(self.preprocess.to_floats(pixels), labels, indices)


def _read(split: Split, indices: np.ndarray) -> Part:
    pixels = split.images[indices].ravel()
    return distribute(pixels), distribute(split.labels[indices]), distribute(indices)


def _read_ahead(read: Callable[[Any], Part], keys: Sequence[Any]) -> Iterator[Part]:
    logging.get_absl_logger().addFilter(_is_of_use)
    import grain

    options = grain.ReadOptions(READING_THREADS, prefetch_buffer_size=BATCHES_READ_AHEAD)
    with closing(iter(grain.MapDataset.source(keys).map(read).to_iter_dataset(options))) as parts:
        yield from parts


def _is_of_use(record: Any) -> bool:
    """On Colab's JAX, Grain warns that it cannot profile workers that cnnlab does not have."""
    return "multiprocess worker profiling" not in str(record.msg)
