"""The maximum and the sum of each window of (N, H, W, C), with all their derivatives."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad

from cnnlab.ops.cpu import pooling as cpu
from cnnlab.ops.geometry import Geometry
from cnnlab.ops.primitives import define, needs_stock


def window_max(x: Array, geometry: Geometry) -> Array:
    if needs_stock(x) or geometry.has_large_window:
        return _stock_max(x, geometry)
    return window_max_p.bind(x, geometry=geometry)


def window_sum(x: Array, geometry: Geometry) -> Array:
    if needs_stock(x) or geometry.has_large_window:
        return _stock_sum(x, geometry)
    return window_sum_p.bind(x, geometry=geometry)


def _reduce(x: Array, identity: float, combine: Callable, geometry: Geometry) -> Array:
    window, stride = (1, *geometry.window, 1), (1, *geometry.stride, 1)
    return lax.reduce_window(
        x, identity, combine, window, stride, ((0, 0), *geometry.padding, (0, 0))
    )


def _stock_max(x: Array, geometry: Geometry) -> Array:
    return _reduce(x, -jnp.inf, lax.max, geometry)


def _stock_max_tangent(dx: Array, x: Array, geometry: Geometry) -> Array:
    return jax.jvp(lambda x: _stock_max(x, geometry), (x,), (dx,))[1]


def _stock_max_gradient(dy: Array, x: Array, geometry: Geometry) -> Array:
    return jax.vjp(lambda x: _stock_max(x, geometry), x)[1](dy)[0]


def _stock_sum(x: Array, geometry: Geometry) -> Array:
    return _reduce(x, 0.0, lax.add, geometry)


def _stock_sum_gradient(dy: Array, geometry: Geometry) -> Array:
    x = jax.ShapeDtypeStruct((dy.shape[0], *geometry.image, dy.shape[3]), dy.dtype)
    return jax.linear_transpose(lambda x: _stock_sum(x, geometry), x)(dy)[0]


window_max_p = define("window_max", _stock_max, cpu.max_pool)
_max_tangent = define("window_max_tangent", _stock_max_tangent, _stock_max_tangent)
_max_gradient = define("window_max_gradient", _stock_max_gradient, cpu.max_pool_gradient)
window_sum_p = define("window_sum", _stock_sum, cpu.sum_pool)
_sum_gradient = define("window_sum_gradient", _stock_sum_gradient, cpu.sum_pool_gradient)


def _transposes(one: Primitive, other: Primitive) -> None:
    """`one(d, x)` is linear in `d`, with `other` as its transpose, and flat in `x`."""
    ad.defjvp(one, lambda tangent, _, x, **sizes: one.bind(tangent, x, **sizes), None)
    ad.primitive_transposes[one] = lambda cotangent, _, x, **sizes: [
        other.bind(ad.instantiate_zeros(cotangent), x, **sizes),
        None,
    ]


ad.defjvp(window_max_p, _max_tangent.bind)
_transposes(_max_tangent, _max_gradient)
_transposes(_max_gradient, _max_tangent)
ad.deflinear2(window_sum_p, lambda dy, _, **sizes: [_sum_gradient.bind(dy, **sizes)])
ad.deflinear2(_sum_gradient, lambda dx, _, **sizes: [window_sum_p.bind(dx, **sizes)])
