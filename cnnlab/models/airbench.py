"""The network of "94% on CIFAR-10 in 3.29 Seconds on a Single GPU" (Jordan, arXiv 2404.00498).

    whitening   2x2, fitted and frozen                                  32 to 31 pixels
    3 blocks    3x3, max pool 2, norm, GELU, 3x3, norm, GELU            to 15, 7 and 3
    head        global max pool, a dense layer without bias, times 1/9

It is built to learn in a few hundred steps. experiments/speedrun.py has its recipe.
"""

from typing import Any

import flax.linen as nn
from jax import Array

from cnnlab.layers import Classifier, GlobalPool, NormBlock, Whitening, partial_identity
from cnnlab.models.network import HEAD, Network


class Airbench(Network, kw_only=True):
    """(N, H, W, C) images, standardized, to (N, num_classes) logits."""

    channels: tuple[int, ...] = (64, 256, 256)
    logit_scale: float = 1 / 9
    norm: str | None = "bare_batch"
    norm_epsilon: float = 1e-12
    activation: str | None = "gelu"

    @nn.nowrap
    def check(self) -> None:
        super().check()
        self.require_positive("channels", "logit_scale")

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        sites = self.sites(len(self.channels))
        linear: dict[str, Any] = {"norm": None, "activation": None, "use_bias": False}
        x = self.activate(Whitening(name="whitening")(images))
        for block, channels in enumerate(self.channels, 1):
            # The norm and the activation wait until after the pool, where they cost a quarter.
            x = self.conv(channels, 3, f"conv{block}_1", kernel_init=partial_identity, **linear)(x)
            x = self.pool(next(sites), "max", 2, f"pool{block}")(x, train)
            x = NormBlock(**self.style(), name=f"norm{block}")(x, train)
            x = self.conv(channels, 3, f"conv{block}_2", kernel_init=partial_identity)(x, train)
        x = self.drop()(GlobalPool("max", name="global_pool")(x), train)
        return self.logit_scale * Classifier(self.num_classes, use_bias=False, name=HEAD)(x)


MODELS = {"airbench94": Airbench}
