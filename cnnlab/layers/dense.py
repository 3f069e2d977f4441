"""Fully connected layers."""

import math

import flax.linen as nn
from jax import Array

from cnnlab.layers.block import Block
from cnnlab.layers.conv import he_normal, torch_uniform
from cnnlab.layers.normalization import has_bias


class Flatten(nn.Module):
    """(N, H, W, C) to (N, H * W * C), channels fastest. PyTorch's order has them slowest."""

    def __call__(self, x: Array) -> Array:
        return x.reshape(x.shape[0], math.prod(x.shape[1:]))


class Dense(nn.Module):
    """(..., C) to (..., features), computed in the input's dtype."""

    features: int
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = he_normal
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        x = x @ kernel.astype(x.dtype)
        if self.use_bias:
            x += self.param("bias", self.bias_init, (self.features,)).astype(x.dtype)
        return x


class Classifier(Dense):
    """(N, C) to (N, features) logits. The weights start small, so no class starts out certain."""

    kernel_init: nn.initializers.Initializer = torch_uniform


class HiddenLayer(Block):
    """(N, C) to (N, features): dense, normalization, activation."""

    features: int

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        x = Dense(self.features, use_bias=not has_bias(self.norm), name="dense")(x)
        return self.normalize_and_activate(x, train)
