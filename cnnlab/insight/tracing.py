"""The one place where a model becomes a program to analyse. No weight is allocated."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from cnnlab.insight.program import Operation, Program, Value, flatten
from cnnlab.models import forward, initialize
from cnnlab.models.interception import intercepting
from cnnlab.ops import stock

_PREFIX = "cnnlab layer "


class Trace(NamedTuple):
    program: Program  # its first input is the image
    weights: list[Value]  # the inputs that are parameters


class Mark(NamedTuple):
    """A note in the program where a module's method starts or ends."""

    path: str
    method: str
    kind: str  # the module's class
    event: str  # "start"; "output", on the first array that it returns; or "end" if there is none


def trace(model: nn.Module, image_shape: tuple[int, ...]) -> Trace:
    """`model` in evaluation mode, on a batch of one (H, W, C) image."""
    image = jax.ShapeDtypeStruct((1, *image_shape), jnp.float32)
    variables = jax.eval_shape(lambda x: initialize(model, jax.random.key(0), x), image)
    params = variables.pop("params")
    made: list[Mark] = []

    def record() -> Program:
        def logits(image: Array, params: Any, others: dict[str, Any]) -> Array:
            with intercepting(partial(_mark_call, made)):
                return forward(model, {"params": params, **others}, image).logits

        with stock(True):  # the analyses know `jax.lax`'s operations
            return flatten(jax.make_jaxpr(logits)(image, params, variables))

    program = record()
    if Counter(filter(None, map(read_mark, program.operations))) - Counter(made):
        # `nn.jit` reused one module's trace for another, and with it the wrong names.
        with jax.disable_jit():
            program = record()
    return Trace(program, program.inputs[1 : 1 + len(jax.tree.leaves(params))])


def read_mark(operation: Operation) -> Mark | None:
    if operation.name != "name" or not operation.params["name"].startswith(_PREFIX):
        return None
    return Mark(*json.loads(operation.params["name"].removeprefix(_PREFIX)))


def _mark_call(
    made: list[Mark], call: Callable[..., Any], args: Any, kwargs: Any, context: Any
) -> Any:
    """Marks are operations of the program, so they survive inside `nn.remat` and `nn.jit`."""
    module = context.module
    if module.scope is None or context.method_name == "setup":
        return call(*args, **kwargs)

    def mark(event: str, value: Any = 0.0) -> None:
        made.append(Mark("/".join(module.path), context.method_name, type(module).__name__, event))
        checkpoint_name(value, _PREFIX + json.dumps(made[-1]))

    mark("start")
    result = call(*args, **kwargs)
    if arrays := [leaf for leaf in jax.tree.leaves(result) if isinstance(leaf, Array)]:
        mark("output", arrays[0])
    else:
        mark("end")
    return result
