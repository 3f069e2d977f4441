"""Pooling. Each function takes (N, H, W, C) to (N, H', W', C), and padding never takes part."""

import math
from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cnnlab.ops.geometry import Geometry
from cnnlab.ops.precision import widened
from cnnlab.ops.sliding import NO_PADDING, Padding, Pair, taps, weighted_sum
from cnnlab.ops.windows import window_max, window_sum


def max_pool(x: Array, window: Pair, stride: Pair, padding: Padding = NO_PADDING) -> Array:
    """Each window's largest value. A tie's gradient goes to the first."""
    return window_max(jnp.asarray(x), Geometry.of(x, window, stride, padding))


def avg_pool(
    x: Array, window: Pair, stride: Pair, padding: Padding = NO_PADDING, count_padding: bool = False
) -> Array:
    """Each window's mean; with `count_padding`, the padding counts as zeros."""
    total = window_sum(widened(x), Geometry.of(x, window, stride, padding))
    ones = [np.ones(size) for size in window]
    count = math.prod(window) if count_padding else _weight_inside(x, ones, stride, padding)
    return (total / count).astype(x.dtype)


def blur_pool(x: Array, window: Pair, stride: Pair, padding: Padding = NO_PADDING) -> Array:
    """Each window's mean under binomial weights: [1, 2, 1] for 3 pixels, [1, 4, 6, 4, 1] for 5."""
    weights = [np.array([math.comb(size - 1, k) for k in range(size)]) for size in window]
    total = weighted_sum(widened(x), weights[0][:, None], (stride[0], 1), (padding[0], (0, 0)))
    total = weighted_sum(total, weights[1][None, :], (1, stride[1]), ((0, 0), padding[1]))
    return (total / _weight_inside(x, weights, stride, padding)).astype(x.dtype)


def lp_pool(
    x: Array, window: Pair, stride: Pair, padding: Padding = NO_PADDING, p: float = 2.0
) -> Array:
    """Each window's norm, (sum |x|^p)^(1/p). A window of zeros has gradient zero."""
    if p == 2:  # squares stay in range, so the quick sum serves
        squares = window_sum(jnp.square(widened(x)), Geometry.of(x, window, stride, padding))
        empty = squares == 0
        return jnp.where(empty, 0, jnp.sqrt(jnp.where(empty, 1, squares))).astype(x.dtype)
    magnitudes = taps(jnp.abs(widened(x)), window, stride, padding)
    # Dividing by the largest keeps the powers from overflowing. It cancels, so needs no gradient.
    largest = lax.stop_gradient(reduce(jnp.maximum, magnitudes))
    empty = largest == 0
    total = sum((magnitude / jnp.where(empty, 1, largest)) ** p for magnitude in magnitudes)
    return (largest * jnp.where(empty, 1, total) ** (1 / p)).astype(x.dtype)


def adaptive_pool(x: Array, size: Pair, summary: Callable[..., Array] = jnp.mean) -> Array:
    """Pool to `size`: of O cells over W pixels, cell i spans floor(i W / O) to ceil((i+1) W / O).

    `summary` is `jnp.mean` or `jnp.max`.
    """
    for axis, cells in enumerate(size, 1):
        pixels = x.shape[axis]
        if pixels != cells:
            spans = [(i * pixels // cells, -(-(i + 1) * pixels // cells)) for i in range(cells)]
            parts = [summary(lax.slice_in_dim(x, *span, axis=axis), axis) for span in spans]
            x = jnp.stack(parts, axis)
    return x


def _weight_inside(
    x: Array, weights: list[np.ndarray], stride: Pair, padding: Padding
) -> np.ndarray:
    """(H', W', 1): how much of a separable window's weight lies on the image."""
    rows, columns = (
        np.correlate(np.pad(np.ones(size), amounts), along, "valid")[::step]
        for size, along, step, amounts in zip(x.shape[1:3], weights, stride, padding, strict=True)
    )
    return np.outer(rows, columns)[..., None].astype(np.float32)
