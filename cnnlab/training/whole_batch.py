"""Makes layers that see one device's share of a batch behave as if they saw all of it.

Models stay free of device axes: the layers are adjusted from outside, while the step is traced.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from flax.linen.module import InterceptorContext
from jax import Array, lax

from cnnlab.layers import BatchNorm, RandomLayer
from cnnlab.models.interception import intercepting
from cnnlab.training.parallel import AXIS


def random_streams(key: Array) -> dict[str, Array]:
    """A model's `rngs`, the same on every device. Flax serves any other stream from "params"."""
    return dict(zip(("dropout", "params"), jax.random.split(key), strict=True))


def example_keys(key: Array, count: int) -> Array:
    """A key for each of this device's `count` examples, by its place in the whole batch."""
    places = lax.axis_index(AXIS) * count + jax.numpy.arange(count)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places)


def whole_batch(count: int) -> AbstractContextManager[None]:
    """BatchNorm averages over all devices, and dropout draws for each of `count` examples."""

    def intercept(
        call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext
    ) -> Any:
        layer = context.module
        if layer.scope is None:
            return call(*args, **kwargs)
        # These change only the bound copy of the layer that `apply` made.
        object.__setattr__(layer, "make_rng", partial(_key_of_this_device, layer))
        if isinstance(layer, BatchNorm | nn.BatchNorm) and layer.axis_name is None:
            object.__setattr__(layer, "axis_name", AXIS)
        if context.method_name != "__call__" or not isinstance(layer, RandomLayer | nn.Dropout):
            return call(*args, **kwargs)

        options = inspect.signature(context.orig_method).bind(*args, **kwargs).arguments
        x = options.pop(next(iter(options)))
        if (
            options.pop("rng", None) is not None
            or not x.ndim
            or len(x) % count
            or not layer.has_rng("dropout")
        ):
            return call(*args, **kwargs)
        key = nn.Module.make_rng(layer, getattr(layer, "rng_collection", "dropout"))
        if {0, -x.ndim} & set(getattr(layer, "broadcast_dims", ())):  # one mask for the batch
            return call(x, **options, rng=key)
        examples = x.reshape(count, -1, *x.shape[1:])
        y = jax.vmap(lambda one, rng: call(one, **options, rng=rng))(
            examples, example_keys(key, count)
        )
        return y.reshape(len(x), *y.shape[2:])

    return intercepting(intercept)


def _key_of_this_device(layer: nn.Module, name: str = "params") -> Array:
    """What a module draws by itself differs by device, or their examples would share it."""
    return jax.random.fold_in(nn.Module.make_rng(layer, name), lax.axis_index(AXIS))
