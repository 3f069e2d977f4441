"""A traced program as one flat list of operations, without the calls that JAX nests them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Literal

# Primitives that only call a program, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


@dataclass(eq=False)
class Value:
    """An array of the program. A `fixed` one depends on neither the image nor the variables."""

    shape: tuple[int, ...]
    fixed: bool = False
    contents: Any = None
    source: "Operation | None" = None

    def evaluate(self) -> Any:
        """The contents of a fixed value, such as the indices of `x[:, ::2]`."""
        if self.contents is None and self.source is not None:
            equation, inputs, outputs = self.source
            primitive = equation.primitive
            results = primitive.bind(*(value.evaluate() for value in inputs), **equation.params)
            self.contents = results[outputs.index(self)] if primitive.multiple_results else results
        return self.contents


class Operation(NamedTuple):
    equation: JaxprEqn
    inputs: list[Value]
    outputs: list[Value]

    @property
    def name(self) -> str:
        return "jnp.pad" if _is_jnp_pad(self.equation) else self.equation.primitive.name

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape


class Program(NamedTuple):
    inputs: list[Value]
    operations: list[Operation]
    outputs: list[Value]


def flatten(jaxpr: Any) -> Program:
    """Loops and branches stay single operations."""
    inputs = [Value(_shape(variable)) for variable in getattr(jaxpr, "jaxpr", jaxpr).invars]
    operations: list[Operation] = []
    return Program(inputs, operations, _inline(jaxpr, inputs, operations))


def _inline(closed: Any, inputs: Sequence[Value], operations: list[Operation]) -> list[Value]:
    jaxpr = getattr(closed, "jaxpr", closed)
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    for variable, contents in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
        values[variable] = Value(_shape(variable), True, contents)

    def read(atom: Any) -> Value:
        return Value(_shape(atom), True, atom.val) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        arguments = [read(atom) for atom in equation.invars]
        if equation.primitive.name in _CALLS and not _is_jnp_pad(equation):
            called = equation.params[_CALLS[equation.primitive.name]]
            results = _inline(called, arguments, operations)
        else:
            results = []  # filled in afterwards, as each refers to the operation
            operation = Operation(equation, arguments, results)
            fixed = all(argument.fixed for argument in arguments)
            results += [Value(_shape(out), fixed, source=operation) for out in equation.outvars]
            operations.append(operation)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _is_jnp_pad(equation: JaxprEqn) -> bool:
    """It stays whole: taken apart, reflect and wrap padding are just slices in a row."""
    return equation.primitive.name == "jit" and equation.params["name"] == "_pad"


def _shape(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())  # tokens have none
