"""The Inception block (Szegedy et al., 2015 and 2016): branches side by side."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from cnnlab.errors import UserError, look_up
from cnnlab.layers.block import Block
from cnnlab.layers.conv_block import ConvBlock
from cnnlab.layers.downsamplers import PAPER
from cnnlab.layers.pooling import AvgPool, MaxPool
from cnnlab.layers.sites import ConvSite, pool_site
from cnnlab.layers.width import scaled
from cnnlab.layers.window import PaddingOption, Size, describe

# Published Inception weights were trained with averages that count their padding.
_POOLS: dict[str, Callable] = {"max": MaxPool, "avg": partial(AvgPool, count_padding=True)}


@dataclasses.dataclass(frozen=True)
class Branch:
    """A 3x3 `pool` if there is one, then `convs` in a row, then those of `fork` side by side.

    Each convolution is (features, kernel).
    """

    name: str
    convs: Sequence[tuple[int, Size]] = ()
    fork: Sequence[tuple[int, Size]] = ()
    pool: Literal["max", "avg"] | None = None


class Inception(Block):
    """(N, H, W, C) to (N, H', W', the branches' channels joined). `width` scales the features.

    With a stride, each branch's last convolution, or its lone pool, has it and takes `padding`.
    """

    branches: Sequence[Branch]
    stride: int = 1
    padding: PaddingOption = "same"
    downsample: str = PAPER
    width: float = 1.0

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        ends = [end for branch in self.branches for end in self.follow(branch, x, train)]
        return jnp.concatenate(ends, axis=-1)

    @nn.nowrap
    def follow(self, branch: Branch, x: Array, train: bool) -> list[Array]:
        name, style = f"branch_{branch.name}", self.style()
        if not (branch.convs or branch.pool):
            raise UserError(f"Branch {branch.name!r} of {describe(self)} needs convs or a pool.")
        y = x
        if branch.pool and not branch.convs and self.stride != 1:
            geometry = 3, self.stride, self.padding
            y = pool_site(self.downsample, branch.pool, *geometry, **style, name=name)(x, train)
        elif branch.pool:
            pool = look_up("pooling", branch.pool, _POOLS)
            y = pool(3, 1, "same", self.padding_mode, name=name)(x)

        for number, (features, kernel) in enumerate(branch.convs, 1):
            last = number == len(branch.convs) and self.stride != 1
            y = ConvSite(
                scaled(features, self.width),
                kernel,
                self.stride if last else 1,
                self.padding if last else "same",
                downsample=self.downsample,
                **style,
                name=f"{name}_{number}",
            )(y, train, guide=x)

        name = f"{name}_{len(branch.convs) + 1}"
        return [
            ConvBlock(scaled(features, self.width), kernel, **style, name=name + letter)(y, train)
            for letter, (features, kernel) in zip(ascii_lowercase, branch.fork, strict=False)
        ] or [y]
