"""One trial on several hosts, which all run the same program. With one host this does nothing.

The first host alone reads and writes the workdir, so the hosts need no disk in common.
"""

import functools
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from cnnlab.errors import UserError

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_nested = ContextVar("nested", default=False)  # whether the others are waiting for the first host


def join(coordinator: str, count: int | None, index: int | None) -> None:
    """Meet the other hosts at HOST:PORT. With "auto", JAX asks the TPU pod or Slurm."""
    if coordinator != "auto" and not (":" in coordinator and count and index in range(count)):
        raise UserError(
            "--coordinator is `auto`, or the first host's HOST:PORT together with --hosts N and a "
            "--host_index from 0 to N - 1."
        )
    try:
        if coordinator == "auto":
            jax.distributed.initialize()
        else:
            jax.distributed.initialize(
                coordinator, count, index, cluster_detection_method="deactivate"
            )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"Cannot find the other hosts by {coordinator!r}: {error}") from error


def is_alone() -> bool:
    return jax.process_count() == 1


def is_first() -> bool:
    return jax.process_index() == 0


def on_first(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Every host calls it, the first runs it, and every host gets its result or its error."""

    @functools.wraps(function)
    def shared(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if is_alone() or _nested.get():
            return function(*args, **kwargs)
        result, failure, token = None, None, _nested.set(True)
        try:
            result = function(*args, **kwargs) if is_first() else None
        except Exception as error:
            failure = error
        finally:
            _nested.reset(token)
        message = None if failure is None else str(failure)
        theirs, message = _broadcast((result, message))
        if message is not None:
            raise failure or UserError(f"On the first host: {message}")
        return theirs

    return shared


def gathered(tree: Any) -> Any:
    """Every host's arrays, stacked along a new first axis."""
    if is_alone():
        return jax.tree.map(lambda array: np.asarray(array)[None], tree)
    return multihost_utils.process_allgather(tree)


def _broadcast(value: Any) -> Any:
    content = pickle.dumps(value)
    length = int(gathered(np.int32(len(content).bit_length()))[0])
    padded = np.frombuffer(content.ljust(2**length), np.uint8)  # few sizes, so few compilations
    return pickle.loads(multihost_utils.broadcast_one_to_all(padded[: 2**length]).astype(np.uint8))
