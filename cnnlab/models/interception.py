"""Changing what a model's layers do, from outside."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import flax.linen as nn
import jax

_occasion, _occasions = jax.make_user_context(0), itertools.count(1)


@contextmanager
def intercepting(interceptor: Callable[..., Any]) -> Iterator[None]:
    """`nn.intercept_methods`, but a layer under `nn.jit` shares no trace with other calls."""
    with _occasion(next(_occasions)), nn.intercept_methods(interceptor):
        yield
