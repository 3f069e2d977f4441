"""optax's Muon, set up for convolutions."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax.contrib import MuonDimensionNumbers

from cnnlab.training.optimizer import kernels


def muon(
    learning_rate: optax.ScalarOrSchedule,
    momentum: float = 0.95,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    iterations: int = 5,
    unit_filters: bool = False,
    weight_decay_mask: Callable[[Any], Any] = kernels,
) -> optax.GradientTransformation:
    """A rule for `Optimizer`: each kernel's update is made orthogonal, in `iterations` rounds
    (Jordan et al., 2024). Biases and norm scales get Adam.

    With `unit_filters`, every step first rescales each kernel so that its filters' mean squared
    norm is 1. The rate is then a relative change, and no weight decay is needed.
    """
    rule = optax.contrib.muon(
        learning_rate,
        ns_steps=iterations,
        beta=momentum,
        nesterov=nesterov,
        muon_weight_dimension_numbers=_as_matrices,
    )
    if weight_decay:  # optax's own would take no mask for the parameters that go to Adam

        def shrinkage(step: Array) -> Array:
            rate = learning_rate(step) if callable(learning_rate) else learning_rate
            return -weight_decay * rate

        rule = optax.chain(rule, optax.add_decayed_weights(shrinkage, weight_decay_mask))
    return optax.chain(rule, optax.stateless(_with_rescaling)) if unit_filters else rule


def _as_matrices(params: Any) -> Any:
    """A column for each filter. Without this, optax leaves a convolution's kernel to Adam."""

    def axes(value: Array, is_kernel: bool) -> MuonDimensionNumbers | None:
        return MuonDimensionNumbers(tuple(range(value.ndim - 1)), -1) if is_kernel else None

    return jax.tree.map(axes, params, kernels(params))


def _with_rescaling(updates: Any, params: Any) -> Any:
    def add(update: Array, value: Array, is_kernel: bool) -> Array:
        if not is_kernel:
            return update
        norm = jnp.linalg.vector_norm(value)
        return update + value * (math.sqrt(value.shape[-1]) / jnp.where(norm > 0, norm, 1) - 1)

    return jax.tree.map(add, updates, params, kernels(params))
