"""The one type that every source gives."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cnnlab.data.lazy_array import Rows, chunks, take
from cnnlab.phrases import by


@dataclass(frozen=True, eq=False)
class Split:
    images: Rows  # (N, H, W, C) uint8
    labels: np.ndarray  # (N,) int32
    digests: np.ndarray  # (N,) uint64, equal where images are identical

    @staticmethod
    def of(images: Rows, labels: np.ndarray) -> "Split":
        each = (digest(image.tobytes()) for chunk in chunks(images) for image in chunk)
        return Split(images, labels, np.fromiter(each, np.uint64))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> "Split":
        return Split(take(self.images, indices), self.labels[indices], self.digests[indices])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    class_names: tuple[str, ...]
    train: Split
    test: Split
    validation: Split | None = None
    notes: tuple[str, ...] = ()  # what was done or noticed on the way, for the user to read
    enlarged_shape: tuple[int, ...] | None = None  # what the device makes of the stored images

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """(H, W, C), as the model sees it."""
        return self.enlarged_shape or self.stored_shape

    @property
    def splits(self) -> dict[str, Split]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}

    @property
    def nbytes(self) -> int:
        return sum(split.images.nbytes for split in self.splits.values())

    @cached_property
    def fingerprint(self) -> str:
        """Depends on the pixels and labels alone, so data may move or change its format."""
        parts = {name: (split.digests, split.labels) for name, split in self.splits.items()}
        return fingerprint(parts, f"{self.stored_shape} {self.image_shape}")

    def changed(self, *notes: str, **fields: Any) -> "Dataset":
        return replace(self, notes=(*self.notes, *notes), **fields)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        shapes = dict.fromkeys([self.stored_shape, self.image_shape])
        size = " enlarged to ".join(map(by, shapes))
        return f"{self.name} ({counts} images of {size}, {len(self.class_names)} classes)"


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def fingerprint(splits: dict[str, tuple[np.ndarray, np.ndarray]], form: str) -> str:
    """Of each split's digests and labels."""
    total = hashlib.sha256(form.encode())
    for name, (digests, labels) in splits.items():
        total.update(f"{name} {len(labels)}".encode())
        total.update(digests.astype("<u8").tobytes() + labels.astype("<i4").tobytes())
    return total.hexdigest()[:16]
