"""The textbook network: [[conv, activation] x N, pool] x M, dense x K, and a classifier."""

from typing import Literal

import flax.linen as nn
from jax import Array

from cnnlab.fields import require
from cnnlab.layers import GlobalPool, SpatialDropout
from cnnlab.layers.conv_block import Connectivity
from cnnlab.models.network import Network


class ConvNet(Network, kw_only=True):
    """(N, H, W, C) images to (N, num_classes) logits."""

    convs: int = 2  # N
    stages: int = 2  # M
    dense: int = 1  # K
    channels: int = 32  # in the first stage, doubling with each
    units: int = 128  # in each dense layer
    kernel: int = 3
    padding: Literal["same", "valid"] | int = "same"
    dilation: int = 1
    connectivity: Connectivity = "conv"
    pool_window: int = 2
    global_pool: bool = False  # average the last maps instead of flattening them
    spatial_dropout: float = 0.0  # after each pool; `dropout` follows each dense layer

    @nn.nowrap
    def check(self) -> None:
        super().check()
        self.require_positive(
            "convs", "stages", "channels", "units", "kernel", "dilation", "pool_window"
        )
        self.require_rate("spatial_dropout")
        require(self, "dense", "at least 0", lambda value: value >= 0, "model.")

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        x = images
        for stage, method in enumerate(self.sites(self.stages), 1):
            for layer in range(1, self.convs + 1):
                x = self.conv(
                    self.channels * 2 ** (stage - 1),
                    self.kernel,
                    f"conv{stage}_{layer}",
                    padding=self.padding,
                    dilation=self.dilation,
                    connectivity=self.connectivity,
                )(x, train)
            # Padded so that every window size halves the maps, rounding down.
            overlap = ((self.pool_window - 1) // 2, self.pool_window // 2 - 1)
            pool = self.pool(method, "max", self.pool_window, f"pool{stage}", (overlap, overlap))
            x = pool(x, train)
            x = SpatialDropout(self.spatial_dropout, name=f"spatial_dropout{stage}")(x, train)

        if self.global_pool:
            x = GlobalPool(name="global_pool")(x)
        return self.head()(self.dense_layers(x, [self.units] * self.dense, train))


MODELS = {"convnet": ConvNet}
