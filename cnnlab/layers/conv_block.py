"""Convolution, normalization, activation."""

from typing import Literal

import flax.linen as nn
from jax import Array

from cnnlab.errors import look_up
from cnnlab.layers.block import Block
from cnnlab.layers.conv import Conv, LocallyConnected, SeparableConv, he_normal
from cnnlab.layers.normalization import has_bias
from cnnlab.layers.window import PaddingOption, Size

Connectivity = Literal["conv", "separable", "local"]
_LAYERS = {"conv": Conv, "separable": SeparableConv, "local": LocallyConnected}


class ConvBlock(Block):
    """(N, H, W, C) to (N, H', W', features). A norm's own bias replaces the convolution's."""

    features: int
    kernel: Size = 3
    stride: Size = 1
    padding: PaddingOption = "same"
    dilation: Size = 1
    groups: int = 1
    connectivity: Connectivity = "conv"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = he_normal

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        return self.at_stride(self.stride, x, train)

    @nn.nowrap
    def at_stride(self, stride: Size, x: Array, train: bool) -> Array:
        x = look_up("connectivity", self.connectivity, _LAYERS)(
            self.features,
            self.kernel,
            stride,
            self.padding,
            self.dilation,
            self.groups,
            self.padding_mode,
            use_bias=self.use_bias and not has_bias(self.norm),
            kernel_init=self.kernel_init,
            name="conv",
        )(x)
        return self.normalize_and_activate(x, train)


class NormBlock(Block):
    """Any shape to the same shape: a `ConvBlock` without its convolution."""

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        return self.normalize_and_activate(x, train)
