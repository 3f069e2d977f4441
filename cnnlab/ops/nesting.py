"""The programs inside a traced operation. JAX's own function for this moves between versions."""

import jax
from jax.extend.core import Jaxpr, JaxprEqn


def nested_programs(step: JaxprEqn) -> list[Jaxpr]:
    """The body of a call or a loop, or the branches of a `cond`."""
    values = jax.tree.leaves(list(step.params.values()))
    programs = (getattr(value, "jaxpr", value) for value in values)
    return [program for program in programs if isinstance(program, Jaxpr)]
