"""The gradient at every layer of any Linen module."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.module import InterceptorContext
from jax import Array

from cnnlab.models.calling import Outputs, Variables, forward
from cnnlab.models.interception import intercepting


def layer_gradients(
    model: nn.Module, variables: Variables, images: Array, objective: Callable[[Outputs], Array]
) -> tuple[Outputs, dict[str, Array]]:
    """The outputs in evaluation mode, and the scalar `objective`'s gradient at each layer's output.

    The gradients have the names and shapes of `Outputs.activations`.
    """

    def nudged(nudges: dict[str, Array]) -> tuple[Array, Outputs]:
        calls = Counter[str]()

        def nudge(call: Callable[..., Any], args: Any, kwargs: Any, at: InterceptorContext) -> Any:
            output = call(*args, **kwargs)
            if at.method_name != "__call__" or at.module.scope is None:
                return output
            path = "/".join(at.module.path) or "logits"
            name = f"{path}:{calls[path]}" if calls[path] else path
            calls[path] += 1
            return output + nudges[name] if name in nudges else output

        with intercepting(nudge):
            outputs = forward(model, variables, images)
        return objective(outputs), outputs

    layers = jax.eval_shape(lambda: forward(model, variables, images).activations)
    zeros = {
        name: jnp.zeros(layer.shape, layer.dtype)
        for name, layer in layers.items()
        if isinstance(layer, jax.ShapeDtypeStruct) and jnp.issubdtype(layer.dtype, jnp.floating)
    }
    gradients, outputs = jax.grad(nudged, has_aux=True)(zeros)
    return outputs, gradients
