"""A first layer that is fitted to the images instead of learned."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from cnnlab import ops
from cnnlab.layers.window import Size, Window, place_window
from cnnlab.ops.precision import widened


class Whitening(nn.Module):
    """(N, H, W, C) to (N, H', W', 2 * KH * KW * C): each patch's principal components at unit
    variance, then their negatives, so that an activation loses neither sign.

    `init` fits the kernel to the images that it is given. It is no parameter, so no optimizer
    moves it. Only the bias is learned.
    """

    kernel: Size = 2
    epsilon: float = 5e-4  # added to each variance, so that noise is not blown up

    @nn.compact
    def __call__(self, x: Array) -> Array:
        window = place_window(self, x, self.kernel, 1, "valid", "zeros")
        kernel = self.variable("fitted", "kernel", _fit, x, window, self.epsilon).value
        bias = self.param("bias", nn.initializers.zeros, kernel.shape[-1:])
        return (widened(ops.conv(x, kernel.astype(x.dtype))) + bias).astype(x.dtype)


def _fit(images: Array, window: Window, epsilon: float) -> Array:
    patches = jnp.concatenate(window.slide(ops.taps, widened(images)), axis=-1)
    patches = patches.reshape(-1, patches.shape[-1])
    moments = jnp.matmul(patches.T, patches, precision="highest") / len(patches)
    variances, axes = jnp.linalg.eigh(moments)
    axes *= jnp.where(axes[0] < 0, -1, 1)  # platforms differ in the signs that they choose
    filters = axes / jnp.sqrt(variances.clip(min=0) + epsilon)
    return jnp.concatenate([filters, -filters], axis=-1).reshape(*window.size, images.shape[-1], -1)
