"""Keeping a user's `flax.linen.BatchNorm` fit for evaluation after a short training."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
from flax.linen.module import InterceptorContext

from cnnlab.layers import BatchNorm
from cnnlab.models.interception import intercepting


def prompt_statistics() -> AbstractContextManager[None]:
    """A layer that names no momentum gets cnnlab's.

    With Flax's 0.99, a third of the statistics is still their initial value after 100 steps, and a
    network that has learned can score as if it had not.
    """

    def intercept(
        call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext
    ) -> Any:
        layer = context.module
        # By identity, so that a 0.99 which the user wrote stays. Only the bound copy is changed.
        if isinstance(layer, nn.BatchNorm) and layer.momentum is nn.BatchNorm.momentum:
            object.__setattr__(layer, "momentum", BatchNorm.momentum)
        return call(*args, **kwargs)

    return intercepting(intercept)
