"""How examples reach the devices: resident if they fit, and streamed if not."""

import os
from collections.abc import Iterator
from typing import Any, Protocol

import jax
from jax import Array

from cnnlab.data import Dataset
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.errors import UserError
from cnnlab.training import devices
from cnnlab.training.step import Batch

MAX_RESIDENT_BYTES = 2**31 - 1  # the host holds a copy while placing it
SHARE_OF_DEVICE_MEMORY = 0.25


class Feed(Protocol):
    """A pytree that every device has. The host sends it a part for each step to draw from."""

    @property
    def preprocess(self) -> Preprocessing: ...

    @property
    def loops(self) -> bool:
        """Whether the device goes through many batches by itself. A training part then serves the
        rest of its epoch, and a scoring part holds a whole split.
        """

    def training_parts(
        self, dataset: Dataset, batch_size: int, seed: int, steps: range
    ) -> Iterator[Any]: ...

    def scoring_parts(self, dataset: Dataset, batch_size: int, split: str) -> Iterator[Any]: ...

    def parts_in_flight(self, batch_size: int) -> int:
        """How many steps may be queued, each holding on to its part."""

    def draw(self, part: Any, step: Array | int) -> Batch:
        """On the device: its share of the batch."""


def resident_budget() -> float:
    """The bytes of pixels that may live on each device."""
    if megabytes := os.environ.get("CNNLAB_RESIDENT_MB"):
        if not megabytes.isdecimal():
            raise UserError(f"CNNLAB_RESIDENT_MB must be a whole number, not {megabytes!r}.")
        return int(megabytes) * 1e6
    if memory := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return min(MAX_RESIDENT_BYTES, SHARE_OF_DEVICE_MEMORY * memory)
    return MAX_RESIDENT_BYTES / 2 / len(devices.in_use())  # CPU devices share the host's memory
