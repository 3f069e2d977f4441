"""Metrics for `Config.metrics` that give a value for each activation layer of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from cnnlab.errors import UserError

ByLayer = Mapping[str, Array]


@dataclass(frozen=True)
class GradientNorm:
    """The length of each example's loss gradient, where it arrives at each activation."""

    before_training: bool = False

    def __call__(self, logits: Array, labels: Array, gradients: ByLayer) -> ByLayer:
        return {
            layer: jnp.linalg.norm(gradient.reshape(len(labels), -1).astype(jnp.float32), axis=1)
            for layer, gradient in _of_activations(gradients).items()
        }


@dataclass(frozen=True)
class DeadUnits:
    """The share of a layer's channels that are not above zero anywhere, in any image."""

    def __call__(self, logits: Array, labels: Array, activations: ByLayer) -> ByLayer:
        return {
            layer: (values > 0).any(tuple(range(1, values.ndim - 1)))
            for layer, values in _of_activations(activations).items()
        }

    def summarize(self, fired: np.ndarray) -> float:
        """From (images, channels)."""
        return 1 - fired.any(0).mean()


def _of_activations(layers: ByLayer) -> ByLayer:
    names = [name for name in layers if name.rpartition("/")[2] == "activation"]
    if not names:
        raise UserError(
            'This metric reads the layers that are named "activation", and the model has none. '
            'Use cnnlab\'s blocks, or cnnlab.layers.Activation(name="activation").'
        )
    return {name.removesuffix("/activation"): layers[name] for name in names}
