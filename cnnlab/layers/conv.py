"""Convolutions, computed in the input's dtype."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from cnnlab import ops
from cnnlab.errors import UserError
from cnnlab.layers.window import PaddingOption, Size, Window, describe, place_window
from cnnlab.ops.precision import widened
from cnnlab.ops.sliding import PaddingMode

he_normal = nn.initializers.variance_scaling(2.0, "fan_in", "normal")
lecun_normal = nn.initializers.variance_scaling(1.0, "fan_in", "normal")  # before no activation
torch_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default


def partial_identity(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """A kernel whose first filters each pass one input channel through. The rest start small."""
    rows, columns, channels, features = shape
    count = min(channels, features)
    kernel = torch_uniform(key, shape, dtype).at[..., :count].set(0)
    return kernel.at[rows // 2, columns // 2, :, :count].set(jnp.eye(channels, count, dtype=dtype))


class Conv(nn.Module):
    """(N, H, W, C) to (N, H', W', features), with a kernel (KH, KW, C / groups, features).

    "same" pads both sides alike whatever the stride, as PyTorch's `padding=kernel // 2` does.
    """

    features: int
    kernel: Size = 3
    stride: Size = 1
    padding: PaddingOption = "same"
    dilation: Size = 1
    groups: int = 1
    padding_mode: PaddingMode = "zeros"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = he_normal
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        window = place_window(
            self, x, self.kernel, self.stride, self.padding, self.padding_mode, self.dilation
        )
        return self.convolve(x, window)

    @nn.nowrap
    def convolve(self, x: Array, window: Window) -> Array:
        y = self.correlate(x, window, self.features, self.groups)
        return self.add_bias(y, y.shape[-1:])

    @nn.nowrap
    def correlate(self, x: Array, window: Window, features: int, groups: int) -> Array:
        channels = x.shape[-1]
        if min(features, groups) < 1 or channels % groups or features % groups:
            raise UserError(
                f"In {describe(self)}, {channels} input and {features} output channels "
                f"do not divide into {groups} group(s)."
            )
        kernel = self.param(
            "kernel", self.kernel_init, (*window.size, channels // groups, features)
        )
        x, padding = window.fill(x)
        return ops.conv(x, kernel.astype(x.dtype), window.stride, padding, window.dilation, groups)

    @nn.nowrap
    def add_bias(self, x: Array, shape: tuple[int, ...]) -> Array:
        if not self.use_bias:
            return x
        # Widened, because the bias's gradient is a sum over every pixel of the batch.
        return (widened(x) + self.param("bias", self.bias_init, shape)).astype(x.dtype)


class DepthwiseConv(Conv):
    """(N, H, W, C) to (N, H', W', features), each output from one input channel.

    `features` is a multiple of C.
    """

    @nn.nowrap
    def convolve(self, x: Array, window: Window) -> Array:
        _reject_groups(self)
        y = self.correlate(x, window, self.features, groups=x.shape[-1])
        return self.add_bias(y, y.shape[-1:])


class SeparableConv(Conv):
    """(N, H, W, C) to (N, H', W', features): a depthwise convolution, then a 1x1 one."""

    @nn.nowrap
    def convolve(self, x: Array, window: Window) -> Array:
        x = DepthwiseConv(
            x.shape[-1],
            window.size,
            window.stride,
            window.padding,
            window.dilation,
            padding_mode=window.mode,
            use_bias=False,
            kernel_init=lecun_normal,
            name="depthwise",
        )(x)
        return Conv(
            self.features,
            1,
            groups=self.groups,
            use_bias=self.use_bias,
            kernel_init=self.kernel_init,
            bias_init=self.bias_init,
            name="pointwise",
        )(x)


class LocallyConnected(Conv):
    """(N, H, W, C) to (N, H', W', features): a convolution's wiring without its weight sharing.

    The kernel is (H', W', KH, KW, C, features) and the bias (H', W', features).
    """

    @nn.nowrap
    def convolve(self, x: Array, window: Window) -> Array:
        def init(key: Array, shape: tuple[int, ...]) -> Array:
            # Drawn as one wide convolution, so that the initializer sees one unit's fan-in.
            units = math.prod(shape[:2]) * self.features
            drawn = self.kernel_init(key, (*shape[2:5], units))
            return drawn.reshape(*shape[2:], *shape[:2]).transpose(4, 5, 0, 1, 2, 3)

        _reject_groups(self)
        shape = (*window.output_size(x), *window.size, x.shape[-1], self.features)
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        x, padding = window.fill(x)
        y = ops.local_conv(x, kernel, window.stride, padding, window.dilation)
        return self.add_bias(y, y.shape[1:])


def _reject_groups(layer: Conv) -> None:
    if layer.groups != 1:
        raise UserError(f"groups={layer.groups} has no meaning for {describe(layer)}.")
