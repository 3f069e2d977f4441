"""Which pixels speak for a class."""

import re
from collections.abc import Callable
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
from cnnlab.insight.specimen import Pipeline, Specimen, Target
from cnnlab.layers import Activation
from cnnlab.models import layer_gradients
from cnnlab.models.interception import intercepting

Rule = Literal["gradient", "deconvnet", "guided"]
# Whether a ReLU stops the signal where its input was not positive, and where the signal is not.
STOPS = {"gradient": (True, False), "deconvnet": (False, True), "guided": (True, True)}


def saliency(
    net: Specimen, images: ArrayLike, rule: Rule = "gradient", target: Target = None
) -> np.ndarray:
    """(N, H, W, C): the `target` class's logit, by default the likeliest, taken back to the pixels.

    A ReLU passes the signal back where its input was positive ("gradient"), where the signal is
    positive ("deconvnet"; Zeiler and Fergus, 2014), or where both are ("guided"; Springenberg et
    al., 2015).
    """
    rule, batch = checked("rule", rule, Rule), net.checked(images)
    classes = net.class_numbers(target, len(batch))
    stops = np.tile(STOPS[rule], (len(batch), 1))  # as data, so that the rules share a compilation

    def score(run: Pipeline, images: Array, classes: Array, stops: Array) -> Array:
        with intercepting(partial(_with_rule, stops[0])):
            return _logit_sum(run(images).logits, classes)

    if rule != "gradient":
        _require_named_relus(str(jax.make_jaxpr(net.compiled(score))(batch, classes, stops)))
    return net.in_batches(jax.grad(score, argnums=1), batch, classes, stops, key="saliency")


def grad_cam(
    net: Specimen, images: ArrayLike, target: Target = None, layer: str | None = None
) -> np.ndarray:
    """(N, h, w): the positive part of a layer's maps, each weighted by its mean gradient.

    By default the layer is the last that has maps (Selvaraju et al., 2017).
    """
    name, batch = net.layer(layer or net.main_maps[-1]).name, net.checked(images)

    def heat(run: Pipeline, images: Array, classes: Array) -> Array:
        outputs, gradients = layer_gradients(
            run.model,
            run.variables,
            run.preprocess(images),
            lambda o: _logit_sum(o.logits, classes),
        )
        weights = gradients[name].mean((1, 2), keepdims=True)
        return nn.relu((weights * outputs.activations[name]).sum(-1))

    return net.in_batches(heat, batch, net.class_numbers(target, len(batch)), key=("cam", name))


def _logit_sum(logits: Array, classes: Array) -> Array:
    """Images do not affect each other in evaluation, so one sum gives each its own gradient."""
    classes = jnp.where(classes < 0, logits.argmax(-1), classes)
    return jnp.take_along_axis(logits, classes[:, None], -1).sum()


def _with_rule(
    stops: Array, call: Callable[..., Any], args: Any, kwargs: Any, at: InterceptorContext
) -> Any:
    if isinstance(at.module, Activation) and at.module.kind == "relu":
        return _relu_with_rule(stops, *args, *kwargs.values())
    return call(*args, **kwargs)


@jax.custom_vjp
def _relu_with_rule(stops: Array, x: Array) -> Array:
    return jnp.maximum(x, 0)


def _backward(saved: tuple[Array, Array], signal: Array) -> tuple[None, Array]:
    (by_input, by_signal), x = saved
    return None, jnp.where((by_input & (x <= 0)) | (by_signal & (signal <= 0)), 0, signal)


_relu_with_rule.defvjp(lambda stops, x: (jnp.maximum(x, 0), (stops, x)), _backward)


def _require_named_relus(program: str) -> None:
    """A ReLU that is a plain function would keep the plain rule, and spoil the picture unseen."""
    has_plain, has_named = (
        re.search(rf"name={name}\b", program) for name in ("relu", "_relu_with_rule")
    )
    if has_plain or not has_named:
        found = "calls relu as a function" if has_plain else "has no such layer"
        raise UserError(
            "Deconvnet and guided backpropagation change the backward pass of each ReLU, which "
            f'must be a cnnlab.layers.Activation("relu") for that. This model {found}.'
        )
