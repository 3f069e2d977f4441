"""Our convolution and pooling in place of `jax.lax`'s, for a model that was not written with them.

`flax.linen.max_pool` is a plain function with no hook, so the traced program is edited instead.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from cnnlab.errors import is_users_file
from cnnlab.ops.convolution import conv_p
from cnnlab.ops.geometry import Geometry
from cnnlab.ops.nesting import nested_programs
from cnnlab.ops.primitives import needs_stock
from cnnlab.ops.windows import window_max_p, window_sum_p

Result = TypeVar("Result")

OURS = {
    lax.conv_general_dilated_p: conv_p,
    lax.reduce_window_max_p: window_max_p,
    lax.reduce_window_sum_p: window_sum_p,
}
FLOATS = (jnp.float32, jnp.bfloat16)
WITH_A_BODY = ("jit", "remat2", "scan")
KNOWN_RULES = ("relu", "relu6", "logaddexp", "_batch_norm")  # JAX's, and our BatchNorm's
CHANNELS_LAST = lax.conv_dimension_numbers((1,) * 4, (1,) * 4, ("NHWC", "HWIO", "NHWC"))


def substituted(function: Callable[..., Result]) -> Callable[..., Result]:
    """`function`, from arrays to arrays, with the same results up to rounding."""

    def run(*arguments: Any) -> Result:
        if jax.default_backend() != "cpu" or needs_stock():
            return function(*arguments)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        if _has_foreign_derivative(program):
            return function(*arguments)
        results = jaxpr_as_fun(_edited(program))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def _has_foreign_derivative(program: Any) -> bool:
    """A custom rule runs after the trace has ended, and a user's may close over its values."""
    for step in program.eqns:
        inside = nested_programs(step)
        if step.primitive.name == "custom_vjp_call":
            return True
        if step.primitive.name == "custom_jvp_call":
            source = inside[0].debug_info
            if source.func_name not in KNOWN_RULES or is_users_file(source.func_filename or ""):
                return True
        elif any(map(_has_foreign_derivative, inside)):
            return True
    return False


def _edited(program: Any) -> Any:
    """The same object if nothing changes, since JAX's caches know a program by its identity."""
    steps = [_edited_step(step) for step in program.eqns]
    if all(new is old for new, old in zip(steps, program.eqns, strict=True)):
        return program
    inner = getattr(program, "jaxpr", program)  # some come wrapped, with their constants
    edited = inner.replace(eqns=steps)
    return edited if inner is program else program.replace(jaxpr=edited)


def _edited_step(step: JaxprEqn) -> JaxprEqn:
    if step.primitive.name in WITH_A_BODY:
        body = _edited(step.params["jaxpr"])
        is_same = body is step.params["jaxpr"]
        return step if is_same else step.replace(params=step.params | {"jaxpr": body})
    geometry = _geometry(step) if step.primitive in OURS else None
    if geometry is None or geometry.has_large_window or geometry.output == (1, 1):
        return step
    return step.replace(primitive=OURS[step.primitive], params={"geometry": geometry})


def _geometry(step: JaxprEqn) -> Geometry | None:
    """None for any form that ours lack."""
    arrays: list[Any] = [variable.aval for variable in (*step.invars, *step.outvars)]
    x, given = arrays[0], step.params
    is_float = all(array.dtype == x.dtype for array in arrays) and x.dtype in FLOATS
    if x.ndim != 4 or not is_float or min(map(min, given["padding"])) < 0:
        return None
    if step.primitive is lax.conv_general_dilated_p:
        usual = {"dimension_numbers": CHANNELS_LAST, "lhs_dilation": (1, 1), "precision": None}
        if any(given[name] != value for name, value in (usual | {"batch_group_count": 1}).items()):
            return None
        names = "window_strides", "padding", "rhs_dilation", "feature_group_count"
        return Geometry.of(x, arrays[1].shape[:2], *(given[name] for name in names))
    sizes = [given[name] for name in ("window_dimensions", "window_strides", "padding")]
    is_spatial = [size[::3] for size in sizes] == [(1, 1), (1, 1), ((0, 0), (0, 0))]
    is_dilated = max(*given["base_dilation"], *given["window_dilation"]) > 1
    return Geometry.of(x, *(size[1:3] for size in sizes)) if is_spatial and not is_dilated else None
