"""Two-dimensional convolution."""

import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from cnnlab.ops import geometry
from cnnlab.ops.cpu import convolution as cpu
from cnnlab.ops.primitives import define, needs_stock
from cnnlab.ops.sliding import NO_PADDING, Padding, Pair, taps


def conv(
    x: Array,
    kernel: Array,
    stride: Pair = (1, 1),
    padding: Padding = NO_PADDING,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> Array:
    """Cross-correlate (N, H, W, C) with (KH, KW, C / groups, F) into (N, H', W', F)."""
    sizes = geometry.Geometry.of(x, kernel.shape[:2], stride, padding, dilation, groups)
    if needs_stock(x, kernel):
        return geometry.forward(x, kernel, sizes)
    return conv_p.bind(x, kernel, geometry=sizes)


def local_conv(
    x: Array,
    kernel: Array,
    stride: Pair = (1, 1),
    padding: Padding = NO_PADDING,
    dilation: Pair = (1, 1),
) -> Array:
    """As `conv`, but with a kernel of its own for each output pixel: (H', W', KH, KW, C, F)."""
    height, width, rows, columns, _, features = kernel.shape
    patches = jnp.concatenate(taps(x, (rows, columns), stride, padding, dilation), axis=-1)
    return jnp.einsum("nhwp,hwpf->nhwf", patches, kernel.reshape(height, width, -1, features))


# Each of the three is linear in either argument, and its transposes are the other two.
conv_p = define("conv", geometry.forward, cpu.forward)
_input_gradient = define("conv_input_gradient", geometry.input_gradient, cpu.input_gradient)
_kernel_gradient = define("conv_kernel_gradient", geometry.kernel_gradient, cpu.kernel_gradient)
ad.defbilinear(
    conv_p,
    lambda dy, _, kernel, **sizes: _input_gradient.bind(dy, kernel, **sizes),
    lambda dy, x, _, **sizes: _kernel_gradient.bind(x, dy, **sizes),
)
ad.defbilinear(
    _input_gradient,
    lambda x, _, kernel, **sizes: conv_p.bind(x, kernel, **sizes),
    lambda x, dy, _, **sizes: _kernel_gradient.bind(x, dy, **sizes),
)
ad.defbilinear(
    _kernel_gradient,
    lambda kernel, _, dy, **sizes: _input_gradient.bind(dy, kernel, **sizes),
    lambda kernel, x, _, **sizes: conv_p.bind(x, kernel, **sizes),
)
