"""Running one device's function on all of them. This is the only module that knows `pmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cnnlab.training import cpu, devices, hosts

AXIS = "devices"
SMALL = 2**16  # values


def replicate(tree: Any) -> Any:
    """Put a copy on every device, once. `pmap` would otherwise copy it at every call."""
    return jax.device_put(tree, _sharding())


def distribute(array: np.ndarray) -> jax.Array:
    """(..., batch) to (devices, ..., batch / devices), each part on its own device."""
    parts = np.stack(np.split(array, len(devices.in_use()), axis=-1))
    return jax.device_put(parts, _sharding(AXIS))


def average(tree: Any) -> Any:
    """Within a program, the mean over all devices. Counters and flags are the same on each.

    The devices meet once for each array, so the small ones travel as one.
    """
    leaves, structure = jax.tree.flatten(tree)
    floats = {i: leaf for i, leaf in enumerate(leaves) if jnp.issubdtype(leaf.dtype, jnp.inexact)}
    packed, unpack = ravel_pytree({i: leaf for i, leaf in floats.items() if leaf.size < SMALL})
    large = {i: leaf for i, leaf in floats.items() if leaf.size >= SMALL}
    packed, large = jax.lax.pmean((packed, large), AXIS)
    averaged = unpack(packed) | large
    return jax.tree.unflatten(structure, [averaged.get(i, leaf) for i, leaf in enumerate(leaves)])


def loops_are_fast() -> bool:
    """Inside a loop, XLA's own convolution gradients for the CPU are a hundred times slower."""
    return jax.default_backend() != "cpu"


def max_steps_in_flight() -> int:
    """Several CPU devices deadlock when over 32 programs with collectives are queued (JAX 0.10)."""
    is_shared = len(devices.in_use()) > 1 or not hosts.is_alone()
    return 16 if jax.default_backend() == "cpu" and is_shared else 1024


class Program:
    """`function(state, shared, part)` on every device, compiled once for each shape of `part`.

    `state` and `shared` are replicated and `part` is distributed. With `updates_state` the function
    returns the next state, the same on all devices, in the old one's memory. Otherwise the devices'
    results are stacked.
    """

    def __init__(self, function: Callable[[Any, Any, Any], Any], updates_state: bool) -> None:
        self.function = function
        self._mapped = jax.pmap(
            function,
            AXIS,
            in_axes=(None, None, 0),
            out_axes=None if updates_state else 0,
            donate_argnums=(0,) if updates_state else (),
        )
        self._compiled: dict[tuple[Any, ...], jax.stages.Compiled] = {}
        self.host_bytes = 0  # the working memory that a call takes from the host, once compiled

    def compile(self, state: Any, shared: Any, part: Any) -> jax.stages.Compiled:
        shapes = tuple(array.shape for array in jax.tree.leaves(part))
        if shapes not in self._compiled:
            options = cpu.step_options(len(devices.in_use())) if hosts.is_alone() else None
            self._compiled[shapes] = new = self._mapped.lower(state, shared, part).compile(options)
            if jax.default_backend() == "cpu" and (memory := new.memory_analysis()):
                self.host_bytes = memory.temp_size_in_bytes * len(devices.in_use())
        return self._compiled[shapes]

    def __call__(self, state: Any, shared: Any, part: Any) -> Any:
        compiled = self.compile(state, shared, part)
        # Only pmap's own call joins the hosts' arrays. It finds the program in JAX's cache.
        return (compiled if hosts.is_alone() else self._mapped)(state, shared, part)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices.in_use()), (AXIS,)), PartitionSpec(*axes))
