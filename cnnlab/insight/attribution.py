"""Which pixels speak for a class."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.module import InterceptorContext
from jax import Array
from numpy.typing import ArrayLike

from cnnlab.errors import UserError
from cnnlab.fields import checked
from cnnlab.insight.specimen import Specimen, Target
from cnnlab.layers import Activation
from cnnlab.models import layer_gradients
from cnnlab.models.calling import Variables

Rule = Literal["gradient", "deconvnet", "guided"]


def saliency(
    net: Specimen, images: ArrayLike, rule: Rule = "gradient", target: Target = None
) -> np.ndarray:
    """(N, H, W, C): the `target` class's logit, by default the likeliest, taken back to the pixels.

    A ReLU passes the signal back where its input was positive ("gradient"), where the signal is
    positive ("deconvnet"; Zeiler and Fergus, 2014), or where both are ("guided"; Springenberg et
    al., 2015).
    """
    rule, batch = checked("rule", rule, Rule), net.checked(images)
    changed = rule != "gradient"

    def score(images: Array, variables: Variables, classes: Array) -> Array:
        with nn.intercept_methods(partial(_with_rule, rule)) if changed else nullcontext():
            return _logit_sum(net.forward(variables, images).logits, classes)

    classes = net.class_numbers(target, len(batch))
    if changed:
        _require_named_relus(str(jax.make_jaxpr(score)(batch, net.variables, classes)))
    return net.in_batches(lambda v, x, classes: jax.grad(score)(x, v, classes), batch, classes)


def grad_cam(
    net: Specimen, images: ArrayLike, target: Target = None, layer: str | None = None
) -> np.ndarray:
    """(N, h, w): the positive part of a layer's maps, each weighted by its mean gradient.

    By default the layer is the last that has maps (Selvaraju et al., 2017).
    """
    name, batch = net.layer(layer or net.main_maps[-1]).name, net.checked(images)

    def heat(variables: Variables, images: Array, classes: Array) -> Array:
        outputs, gradients = layer_gradients(
            net.model,
            variables,
            net.preprocess(images),
            lambda out: _logit_sum(out.logits, classes),
        )
        weights = gradients[name].mean((1, 2), keepdims=True)
        return nn.relu((weights * outputs.activations[name]).sum(-1))

    return net.in_batches(heat, batch, net.class_numbers(target, len(batch)))


def _logit_sum(logits: Array, classes: Array) -> Array:
    """Images do not affect each other in evaluation, so one sum gives each its own gradient."""
    classes = jnp.where(classes < 0, logits.argmax(-1), classes)
    return jnp.take_along_axis(logits, classes[:, None], -1).sum()


def _with_rule(
    rule: Rule, call: Callable[..., Any], args: Any, kwargs: Any, at: InterceptorContext
) -> Any:
    if isinstance(at.module, Activation) and at.module.kind == "relu":
        return _rectify_both_ways(rule, *args, *kwargs.values())
    return call(*args, **kwargs)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _rectify_both_ways(rule: Rule, x: Array) -> Array:
    return jnp.maximum(x, 0)


_rectify_both_ways.defvjp(
    lambda rule, x: (jnp.maximum(x, 0), x > 0),
    lambda rule, active, signal: (jnp.maximum(signal, 0) * (active | (rule == "deconvnet")),),
)


def _require_named_relus(program: str) -> None:
    """A ReLU that is a plain function would keep the plain rule, and spoil the picture unseen."""
    has_plain, has_named = (
        re.search(rf"name={name}\b", program) for name in ("relu", _rectify_both_ways.__name__)
    )
    if has_plain or not has_named:
        found = "calls `relu` as a function" if has_plain else "has no such layer"
        raise UserError(
            "Deconvnet and guided backpropagation change the backward pass of each ReLU, which "
            f'must be a `cnnlab.layers.Activation("relu")` for that. This model {found}.'
        )
