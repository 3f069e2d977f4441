"""Inception v3, from "Rethinking the Inception Architecture for Computer Vision".

Szegedy, Vanhoucke, Ioffe, Shlens and Wojna, 2016, arXiv 1512.00567, in the layout of the released
weights. Large kernels are factorized: 5x5 into two 3x3, and nxn into 1xn and nx1.
"""

from typing import Any

import flax.linen as nn
from jax import Array

from cnnlab.layers import AdaptivePool, AvgPool, Branch, Inception
from cnnlab.layers.window import PaddingOption
from cnnlab.models.auxiliary import DeeplySupervised
from cnnlab.models.network import Network

ROW, COLUMN = (1, 7), (7, 1)
FORK = [(384, (1, 3)), (384, (3, 1))]


def grid_35(pooled: int) -> list[Branch]:
    return [
        Branch("1x1", [(64, 1)]),
        Branch("5x5", [(48, 1), (64, 5)]),
        Branch("3x3dbl", [(64, 1), (96, 3), (96, 3)]),
        Branch("pool", [(pooled, 1)], pool="avg"),
    ]


FROM_35_TO_17 = [
    Branch("3x3", [(384, 3)]),
    Branch("3x3dbl", [(64, 1), (96, 3), (96, 3)]),
    Branch("pool", pool="max"),
]


def grid_17(inner: int) -> list[Branch]:
    return [
        Branch("1x1", [(192, 1)]),
        Branch("7x7", [(inner, 1), (inner, ROW), (192, COLUMN)]),
        Branch("7x7dbl", [(inner, 1), (inner, COLUMN), (inner, ROW), (inner, COLUMN), (192, ROW)]),
        Branch("pool", [(192, 1)], pool="avg"),
    ]


FROM_17_TO_8 = [
    Branch("3x3", [(192, 1), (320, 3)]),
    Branch("7x7x3", [(192, 1), (192, ROW), (192, COLUMN), (192, 3)]),
    Branch("pool", pool="max"),
]

GRID_8 = [
    Branch("1x1", [(320, 1)]),
    Branch("3x3", [(384, 1)], FORK),
    Branch("3x3dbl", [(448, 1), (384, 3)], FORK),
    Branch("pool", [(192, 1)], pool="avg"),
]


class AuxiliaryHead(Network, kw_only=True):
    """(N, 17, 17, C) feature maps, or any others, to (N, num_classes) logits."""

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        fits = min(x.shape[1:3]) >= 17  # smaller maps would leave less than the 5x5 kernel needs
        x = (AvgPool(5, 3, name="grid") if fits else AdaptivePool(5, name="grid"))(x)
        x = self.conv(128, 1, "conv1")(x, train)
        x = self.conv(768, 5, "conv2", padding="valid")(x, train)
        return self.average_and_classify(x, train)


class InceptionV3(DeeplySupervised, kw_only=True):
    """(N, 299, 299, C) images, or any from 75 pixels up, to (N, num_classes) logits.

    The small stem keeps the full resolution up to block 5d, and pads every layer.
    """

    auxiliary_weight: float = 0.4
    dropout: float = 0.5

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        small = self.stem == "small"
        sites = self.sites(2 if small else 5)
        valid: PaddingOption = "same" if small else self.unpadded()

        def halving() -> dict[str, Any]:
            return {"stride": 2, "downsample": next(sites)}

        def stem_pool(x: Array, name: str) -> Array:
            return x if small else self.pool(next(sites), "max", 3, name, valid)(x, train)

        def mixed(x: Array, block: str, branches: list[Branch], **options: Any) -> Array:
            options = self.style(width=self.width, name=f"mixed_{block}", **options)
            return Inception(branches, **options)(x, train)

        first = {} if small else halving()
        x = self.conv(32, 3, "conv_1a", padding=valid, **first)(images, train)
        x = self.conv(32, 3, "conv_2a", padding=valid)(x, train)
        x = self.conv(64, 3, "conv_2b")(x, train)
        x = stem_pool(x, "pool_3a")  # 73x73
        x = self.conv(80, 1, "conv_3b")(x, train)
        x = self.conv(192, 3, "conv_4a", padding=valid)(x, train)
        x = stem_pool(x, "pool_5a")  # 35x35

        for block, pooled in [("5b", 32), ("5c", 64), ("5d", 64)]:
            x = mixed(x, block, grid_35(pooled))
        x = mixed(x, "6a", FROM_35_TO_17, padding=valid, **halving())
        for block, inner in [("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192)]:
            x = mixed(x, block, grid_17(inner))
        self.supervise(AuxiliaryHead, x, train)
        x = mixed(x, "7a", FROM_17_TO_8, padding=valid, **halving())
        for block in ["7b", "7c"]:
            x = mixed(x, block, GRID_8)
        return self.average_and_classify(x, train)


MODELS = {"inception_v3": InceptionV3}
