"""A sliding window's sizes; a convolution and its two gradients as `jax.lax` computes them."""

from typing import Any, NamedTuple

import jax
from jax import Array, lax

from cnnlab.ops.sliding import NO_PADDING, Padding, Pair, output_size

MOST_TAPS = 64


class Geometry(NamedTuple):
    image: Pair  # (H, W)
    window: Pair  # (KH, KW)
    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    dilation: Pair = (1, 1)
    groups: int = 1
    precision: str | None = None  # JAX's default at tracing, which may have ended by lowering

    @property
    def output(self) -> Pair:
        rows, columns = map(
            output_size, self.image, self.window, self.stride, self.padding, self.dilation
        )
        return rows, columns

    @property
    def cells(self) -> Pair:
        """How many strides cover the image."""
        return -(-self.image[0] // self.stride[0]), -(-self.image[1] // self.stride[1])

    @property
    def has_large_window(self) -> bool:
        """Too large to be taken one slice for each of its pixels, as the CPU's pooling does."""
        return self.window[0] * self.window[1] > MOST_TAPS

    @staticmethod
    def of(
        x: Array, window: Any, stride: Any, padding: Any, dilation: Any = (1, 1), groups: int = 1
    ) -> "Geometry":
        """Lists become tuples, because a primitive's settings must be hashable."""
        (top, bottom), (left, right) = padding
        precision = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
        image, sides = (x.shape[1], x.shape[2]), ((top, bottom), (left, right))
        return Geometry(image, (*window,), (*stride,), sides, (*dilation,), groups, precision)


def forward(x: Array, kernel: Array, geometry: Geometry) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        geometry.stride,
        geometry.padding,
        rhs_dilation=geometry.dilation,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=geometry.groups,
        precision=geometry.precision,
    )


def input_gradient(dy: Array, kernel: Array, geometry: Geometry) -> Array:
    shape = (dy.shape[0], *geometry.image, kernel.shape[2] * geometry.groups)
    x = jax.ShapeDtypeStruct(shape, dy.dtype)
    return jax.linear_transpose(lambda x: forward(x, kernel, geometry), x)(dy)[0]


def kernel_gradient(x: Array, dy: Array, geometry: Geometry) -> Array:
    shape = (*geometry.window, x.shape[3] // geometry.groups, dy.shape[3])
    kernel = jax.ShapeDtypeStruct(shape, dy.dtype)
    return jax.linear_transpose(lambda kernel: forward(x, kernel, geometry), kernel)(dy)[0]
