"""Which examples make up each batch, whether the data is resident or streamed."""

import math

import jax
import numpy as np


def epoch_order(seed: int, epoch: int, examples: int, batch_size: int) -> np.ndarray:
    """This host's share of an epoch's batches. RandomState never changes between versions."""
    return in_batches(np.random.RandomState([seed, epoch]).permutation(examples), batch_size)


def in_batches(indices: np.ndarray, batch_size: int) -> np.ndarray:
    """This host's share of each. The last is filled up from the first, so all have one shape."""
    shape = (count_batches(len(indices), batch_size), batch_size)
    batches = np.resize(indices.astype(np.int32), shape)
    return np.split(batches, jax.process_count(), axis=1)[jax.process_index()]


def count_batches(examples: int, batch_size: int) -> int:
    return math.ceil(examples / batch_size)
