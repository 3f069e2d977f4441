"""GoogLeNet, from "Going Deeper with Convolutions".

Szegedy et al., 2015, arXiv 1409.4842, in torchvision's layout: with BatchNorm, without local
response normalization, and with 3x3 kernels in the branch that the paper calls 5x5.
"""

import flax.linen as nn
from jax import Array

from cnnlab.layers import AdaptivePool, Branch, Inception
from cnnlab.models.auxiliary import DeeplySupervised
from cnnlab.models.network import Network

# fmt: off
BLOCKS = {
    #      1x1  reduce 3x3  reduce 5x5  pool projection
    "3a": (64,  96,    128, 16,    32,  32),
    "3b": (128, 128,   192, 32,    96,  64),
    "4a": (192, 96,    208, 16,    48,  64),
    "4b": (160, 112,   224, 24,    64,  64),
    "4c": (128, 128,   256, 24,    64,  64),
    "4d": (112, 144,   288, 32,    64,  64),
    "4e": (256, 160,   320, 32,    128, 128),
    "5a": (256, 160,   320, 32,    128, 128),
    "5b": (384, 192,   384, 48,    128, 128),
}
# fmt: on
POOL_WINDOW_AFTER = {"3b": 3, "4e": 2}
AUXILIARY_AFTER = {"4a": "1", "4d": "2"}
AUXILIARY_GRID = 4


def branches(
    ones: int, reduce3: int, threes: int, reduce5: int, fives: int, pooled: int
) -> list[Branch]:
    return [
        Branch("1x1", [(ones, 1)]),
        Branch("3x3", [(reduce3, 1), (threes, 3)]),
        Branch("5x5", [(reduce5, 1), (fives, 3)]),
        Branch("pool", [(pooled, 1)], pool="max"),
    ]


class AuxiliaryHead(Network, kw_only=True):
    """(N, H, W, C) feature maps to (N, num_classes) logits."""

    dropout: float = 0.7

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = AdaptivePool(AUXILIARY_GRID, name="grid")(x)
        x = self.conv(128, 1, "conv1")(x, train)
        return self.head()(self.dense_layers(x, [1024], train, norm=None))


class GoogLeNet(DeeplySupervised, kw_only=True):
    """(N, 224, 224, C) images to (N, num_classes) logits.

    The small stem starts with a 3x3 convolution and keeps the full resolution up to block 3b.
    """

    dropout: float = 0.2

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        small = self.stem == "small"
        sites = self.sites(2 if small else 5)

        def pool(x: Array, window: int, stage: str) -> Array:
            return self.pool(next(sites), "max", window, f"pool{stage}", "ceil")(x, train)

        if small:
            x = self.conv(64, 3, "conv1")(images, train)
        else:
            x = self.conv(64, 7, "conv1", stride=2, downsample=next(sites))(images, train)
            x = pool(x, 3, "1")  # 56x56
        x = self.conv(64, 1, "conv2")(x, train)
        x = self.conv(192, 3, "conv3")(x, train)
        if not small:
            x = pool(x, 3, "2")  # 28x28

        for block, channels in BLOCKS.items():
            options = self.style(width=self.width, name=f"inception{block}")
            x = Inception(branches(*channels), **options)(x, train)
            if block in AUXILIARY_AFTER:
                self.supervise(AuxiliaryHead, x, train, AUXILIARY_AFTER[block])
            if block in POOL_WINDOW_AFTER:
                x = pool(x, POOL_WINDOW_AFTER[block], stage=block[0])
        return self.average_and_classify(x, train)


MODELS = {"googlenet": GoogLeNet}
