"""Parameters and multiply-accumulates, traced from any model without allocating its weights."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jax.extend.core import Jaxpr, JaxprEqn

from cnnlab.insight.tracing import trace
from cnnlab.ops.nesting import nested_programs


class Cost(NamedTuple):
    params: int
    macs: int  # of convolutions and dense layers, for one image in evaluation


def cost(model: nn.Module, image_shape: tuple[int, ...]) -> Cost:
    """The cost of `model` on one (H, W, C) image."""
    program, weights = trace(model, image_shape)
    macs = sum(count_macs(operation.equation) for operation in program.operations)
    return Cost(count_params(weights), macs)


def count_params(params: Any) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(params))


def count_macs(equation: JaxprEqn) -> int:
    """The multiply-accumulates of one traced operation, and of the programs nested in it."""
    name, params = equation.primitive.name, equation.params
    if name == "conv_general_dilated":
        kernel = _shape(equation.invars[1])
        features = kernel[params["dimension_numbers"].rhs_spec[0]]
        return math.prod(_shape(equation.outvars[0])) * math.prod(kernel) // features
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        depth = math.prod(_shape(equation.invars[0])[axis] for axis in contracted)
        return math.prod(_shape(equation.outvars[0])) * depth
    nested = map(_total_macs, nested_programs(equation))
    if name == "cond":
        return max(nested)
    return sum(nested) * (params["length"] if name == "scan" else 1)


def _total_macs(program: Jaxpr) -> int:
    return sum(map(count_macs, program.eqns))


def _shape(variable: Any) -> tuple[int, ...]:
    return variable.aval.shape
