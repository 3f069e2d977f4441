"""Training from pretrained weights: a new head on a body that may be frozen."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import optax
from flax.linen.module import InterceptorContext

from cnnlab.fields import check_fields
from cnnlab.layers import BatchNorm
from cnnlab.models import is_head
from cnnlab.models.interception import intercepting


@dataclass(frozen=True)
class FineTune:
    """`source` is a safetensors file, its folder or a Hugging Face id. `freeze` trains the head
    alone: the body keeps its weights and its BatchNorm statistics.
    """

    source: str | Path
    freeze: bool = False

    def __post_init__(self) -> None:
        check_fields(self, "pretrained.")


def head_only(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """The body gets no update, not even weight decay."""

    def parts(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: "head" if is_head(path) else "body", params)

    return optax.partition({"head": optimizer, "body": optax.set_to_zero()}, parts)


def without_body_gradients(params: Any) -> Any:
    """So that the backward pass ends at the head."""
    return jax.tree.map_with_path(
        lambda path, value: value if is_head(path) else jax.lax.stop_gradient(value), params
    )


def frozen_statistics() -> AbstractContextManager[None]:
    """The body's BatchNorm layers work as in evaluation."""

    def intercept(
        call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext
    ) -> Any:
        layer = context.module
        if isinstance(layer, BatchNorm) and context.method_name == "__call__":
            return call(*args, **kwargs) if is_head(layer.path) else call(args[0], train=False)
        return call(*args, **kwargs)

    return intercepting(intercept)
