"""Turning pixels into a network's input, by statistics of the training split alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cnnlab.data.lazy_array import Rows, rows_per_chunk
from cnnlab.errors import UserError

Method = Literal["standardize", "contrast", "zca", "none"]

CONTRAST_NORM = 55.0  # the All-CNN paper's L2 norm for a 32x32x3 image: about 1 per pixel
ZCA_EPSILON = 0.1
ZCA_MAX_VALUES = 64 * 64 * 3  # the matrix has the square of this, and fitting costs the cube
MAX_FITTED_VALUES = 2**29  # of more than this, an evenly spaced sample of the images is fitted


@flax.struct.dataclass
class Preprocessing:
    """All that lies between an image file and the model, which needs no training data.

    A file is decoded to `stored_shape` and goes through `to_floats`. After any augmentation, a
    call maps those (N, H, W, C) floats from 0 to 1 to the model's input.
    """

    mean: np.ndarray
    std: np.ndarray
    stored_shape: tuple[int, ...] = flax.struct.field(pytree_node=False)
    image_shape: tuple[int, ...] = flax.struct.field(pytree_node=False)
    whitening: np.ndarray | None = None
    contrast: bool = flax.struct.field(pytree_node=False, default=False)

    @staticmethod
    def load(path: Path) -> "Preprocessing":
        """From a file of `arrays`."""
        with np.load(path) as saved:
            return Preprocessing(
                saved["mean"],
                saved["std"],
                tuple(saved["stored_shape"].tolist()),
                tuple(saved["image_shape"].tolist()),
                saved.get("whitening"),
                bool(saved["contrast"]),
            )

    def to_floats(self, pixels: Array | np.ndarray) -> Array:
        """uint8 images, flat or not, as floats from 0 to 1, enlarged to `image_shape`."""
        images = jnp.asarray(pixels.reshape(-1, *self.stored_shape), jnp.float32) / 255
        shape = (len(images), *self.image_shape)
        images = jax.image.resize(images, (*shape[:3], self.stored_shape[-1]), "linear")
        return jnp.broadcast_to(images, shape)

    def __call__(self, images: Array) -> Array:
        images = ((_normalize_contrast(images) if self.contrast else images) - self.mean) / self.std
        if self.whitening is None:
            return images
        flat = images.reshape(len(images), -1)
        return jnp.matmul(flat, self.whitening, precision="highest").reshape(images.shape)

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are set, for an `.npz` file."""
        return {name: np.asarray(value) for name, value in vars(self).items() if value is not None}


def check(method: Method, image_shape: tuple[int, ...]) -> None:
    if method == "zca" and math.prod(image_shape) > ZCA_MAX_VALUES:
        raise UserError(
            f"ZCA takes images of up to 64x64x3 values, and these are {image_shape}. "
            "Set a smaller image_size, or preprocess=standardize."
        )


def fit(
    method: Method,
    images: Rows,
    known: tuple[Sequence[float], Sequence[float]] | None = None,
    image_shape: tuple[int, ...] | None = None,
) -> Preprocessing:
    """Fit `method` to (N, H, W, C) uint8 training images, which are enlarged to `image_shape`.

    `known` is the channels' mean and spread that pretrained weights were standardized with.
    """
    zero, one, stored_shape = np.zeros(1, np.float32), np.ones(1, np.float32), images.shape[1:]
    plain = Preprocessing(zero, one, stored_shape, image_shape or stored_shape)
    check(method, plain.image_shape)
    if method == "standardize":
        mean, std = np.asarray(known or _channel_statistics(images), np.float32)
        return replace(plain, mean=mean, std=std)
    if method == "zca":
        mean, whitening = _zca(images, plain)
        return replace(plain, mean=mean, whitening=whitening, contrast=True)
    return replace(plain, contrast=method == "contrast")


def evenly_spaced(images: int, shape: tuple[int, ...], most_values: int) -> np.ndarray:
    """The numbers of as many images of `shape` as stay within `most_values`, and at least one."""
    count = min(images, max(1, most_values // math.prod(shape)))
    return np.arange(count) * images // count


def _normalize_contrast(images: Any) -> Any:
    """Centre each image and give it a fixed norm. A blank image stays zero."""
    centred = images - images.mean((1, 2, 3), keepdims=True)
    spread = (centred**2).mean((1, 2, 3), keepdims=True).clip(min=1e-8) ** 0.5
    return centred * (CONTRAST_NORM / math.sqrt(32 * 32 * 3)) / spread


def _channel_statistics(images: Rows) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros((images.shape[-1], 256))
    for chunk in _sample(images, images.shape[1:]):
        counts += [np.bincount(plane.ravel(), minlength=256) for plane in np.moveaxis(chunk, -1, 0)]
    shares, levels = counts / counts.sum(1, keepdims=True), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
    return mean, np.where(std > 0, std, 1)


def _zca(images: Rows, plain: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    size, count = math.prod(plain.image_shape), 0
    total, products = np.zeros(size), np.zeros((size, size))
    for chunk in _sample(images, plain.image_shape):
        is_enlarged = plain.image_shape != plain.stored_shape
        floats = np.asarray(plain.to_floats(chunk)) if is_enlarged else chunk / np.float32(255)
        flat = np.asarray(_normalize_contrast(floats)).reshape(len(chunk), size)
        count += len(flat)
        total += flat.sum(0, np.float64)
        products += flat.T @ flat
    mean = total / count
    variances, axes = np.linalg.eigh(products / count - np.outer(mean, mean))
    whitening = (axes / np.sqrt(variances.clip(min=0) + ZCA_EPSILON)) @ axes.T
    return mean.reshape(plain.image_shape).astype(np.float32), whitening.astype(np.float32)


def _sample(images: Rows, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Chunks of the images to fit to, which are small even when each image has `shape`."""
    rows = evenly_spaced(len(images), shape, MAX_FITTED_VALUES)
    step = rows_per_chunk(shape, np.uint8)
    return (images[rows[start : start + step]] for start in range(0, len(rows), step))
