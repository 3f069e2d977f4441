"""Normalization layers."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from cnnlab import ops
from cnnlab.errors import UserError, look_up


class BatchNorm(nn.Module):
    """(N, ..., C) to the same shape, by the batch's statistics in training and running ones after.

    `momentum` is the share of the running value that is kept. Flax's 0.99 lags so far behind a
    short training that evaluation suffers. The trainer fills in `axis_name`.
    """

    momentum: float = 0.9
    epsilon: float = 1e-5
    use_scale: bool = True
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape) if self.use_scale else jnp.ones(())
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        if not train or self.is_initializing():
            gain = scale * lax.rsqrt(running_variance.value + self.epsilon)
            return ((x - running_mean.value) * gain + bias).astype(x.dtype)

        y, mean, variance = ops.batch_norm(x, scale, bias, self.epsilon, self.axis_name)
        count = x.size // x.shape[-1] * (lax.axis_size(self.axis_name) if self.axis_name else 1)
        unbiased = variance * (count / max(count - 1, 1))
        running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
        running_variance.value += (1 - self.momentum) * (unbiased - running_variance.value)
        return y


class GroupNorm(nn.Module):
    """(N, ..., C) to the same shape, by each example's statistics in each group of channels.

    By default there are as many groups as divide C, up to 32 and with at least 4 channels in each.
    """

    groups: int | None = None
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        channels = x.shape[-1]
        groups = self.groups
        if groups is None:
            groups = max(
                (n for n in range(2, 33) if channels % n == 0 and channels >= 4 * n), default=1
            )
        if groups < 1 or channels % groups:
            raise UserError(f"GroupNorm cannot split {channels} channels into {groups} groups.")
        grouped = x.reshape(*x.shape[:-1], groups, channels // groups)
        y = ops.standardize(grouped, (*range(1, x.ndim - 1), x.ndim), self.epsilon)
        return _scale_and_shift(self, y.reshape(x.shape)).astype(x.dtype)


class LayerNorm(nn.Module):
    """(N, ..., C) to the same shape, by each example's statistics over the whole layer.

    With `per_pixel`, over each pixel's channels alone. Scale and bias are per channel.
    """

    per_pixel: bool = False
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        axes = (-1,) if self.per_pixel else tuple(range(1, x.ndim))
        return _scale_and_shift(self, ops.standardize(x, axes, self.epsilon)).astype(x.dtype)


class LocalResponseNorm(nn.Module):
    """(..., C) to the same shape: x / (k + alpha * mean square of `size` channels around)^beta.

    The defaults are AlexNet's, whose alpha of 1e-4 multiplies the sum of the 5 squares.
    """

    size: int = 5
    alpha: float = 5e-4
    beta: float = 0.75
    k: float = 2.0

    def __call__(self, x: Array, train: bool = False) -> Array:
        return ops.local_response_norm(x, self.size, self.alpha, self.beta, self.k)


NORMS: dict[str, Callable[..., Callable[[Array, bool], Array]]] = {
    "batch": BatchNorm,
    "bare_batch": partial(BatchNorm, momentum=0.6, use_scale=False),  # for very short trainings
    "group": GroupNorm,
    "layer": LayerNorm,
    "local_response": lambda epsilon, name: LocalResponseNorm(name=name),
}


def normalize(x: Array, kind: str | None, train: bool, epsilon: float = 1e-5) -> Array:
    """Inside a compact method: `x` through a new layer called "norm", if there is a `kind`."""
    if kind is None:
        return x
    return look_up("norm", kind, NORMS)(epsilon=epsilon, name="norm")(x, train)


def has_bias(kind: str | None) -> bool:
    """Whether this norm adds a bias, so that the layer before it needs none."""
    return kind not in (None, "local_response")


def _scale_and_shift(layer: nn.Module, x: Array) -> Array:
    scale = layer.param("scale", nn.initializers.ones, x.shape[-1:])
    return x * scale + layer.param("bias", nn.initializers.zeros, x.shape[-1:])
