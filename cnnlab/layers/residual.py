"""Residual blocks (He et al., 2016)."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from cnnlab.errors import UserError, unknown
from cnnlab.layers.block import Block
from cnnlab.layers.conv_block import ConvBlock
from cnnlab.layers.downsamplers import PAPER
from cnnlab.layers.sites import ConvSite, stride_site
from cnnlab.layers.window import describe

Shortcut = Literal["projection", "zero_pad"]


class ResidualBlock(Block):
    """(N, H, W, C) to (N, H', W', features): two 3x3 convolutions, added to their input.

    Where the shape changes, the `shortcut` is a 1x1 convolution or appends channels of zeros.
    Without `skip` there is no addition, which gives the paper's plain network.
    """

    features: int
    stride: int = 1
    downsample: str = PAPER
    shortcut: Shortcut = "projection"
    skip: bool = True

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        y = self.residual(x, train)
        return self.activate(y + self.bypass(x, y.shape[-1], train) if self.skip else y)

    @nn.nowrap
    def residual(self, x: Array, train: bool) -> Array:
        y = self.strided(self.features, 3, "conv1")(x, train, guide=x)
        return ConvBlock(self.features, 3, **self.style(activation=None), name="conv2")(y, train)

    @nn.nowrap
    def bypass(self, x: Array, features: int, train: bool) -> Array:
        if self.shortcut not in ("projection", "zero_pad"):
            raise unknown("shortcut", self.shortcut, ("projection", "zero_pad"))
        if self.stride == 1 and x.shape[-1] == features:
            return x
        if self.shortcut == "projection":
            return self.strided(features, 1, "shortcut", activation=None)(x, train, guide=x)
        if features < x.shape[-1]:
            raise UserError(
                f"In {describe(self)}, zeros cannot pad {x.shape[-1]} channels to {features}. "
                "Use shortcut='projection'."
            )
        if self.stride != 1:
            x = stride_site(self.downsample, self.stride, **self.style(activation=None))(x, train)
        return jnp.pad(x, [(0, 0), (0, 0), (0, 0), (0, features - x.shape[-1])])

    @nn.nowrap
    def strided(self, features: int, kernel: int, name: str, **changes: None) -> ConvSite:
        style = self.style(**changes)
        return ConvSite(
            features, kernel, self.stride, downsample=self.downsample, **style, name=name
        )


class Bottleneck(ResidualBlock):
    """(N, H, W, C) to (N, H', W', 4 * features), by a 1x1, a 3x3 and a 1x1 convolution.

    The 3x3 one has the stride, as in torchvision; the paper gave it to the first.
    """

    @nn.nowrap
    def residual(self, x: Array, train: bool) -> Array:
        y = ConvBlock(self.features, 1, **self.style(), name="conv1")(x, train)
        y = self.strided(self.features, 3, "conv2")(y, train, guide=x)
        widen = ConvBlock(4 * self.features, 1, **self.style(activation=None), name="conv3")
        return widen(y, train)
