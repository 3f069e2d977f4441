"""Why a trial failed, and what to do about it."""

import re

import jax

from cnnlab.errors import explain
from cnnlab.training.config import Config


def explain_failure(error: Exception, config: Config) -> str:
    """By the message, since XLA and Orbax raise the same few types for everything."""
    cause = explain(error).splitlines()[0]
    if re.search("No space left|quota exceeded", str(error)):
        return f"The disk is full. Make room, and the same command goes on. ({cause})"
    from_xla = isinstance(error, jax.errors.JaxRuntimeError)
    if isinstance(error, MemoryError) or (
        from_xla and re.search("RESOURCE_EXHAUSTED|out of memory", str(error), re.IGNORECASE)
    ):
        counts = range(2 * config.accumulate, config.batch_size + 1)
        parts = next((count for count in counts if config.batch_size % count == 0), None)
        advice = f"--set accumulate={parts}, which takes a batch in parts, or " if parts else ""
        return f"Out of memory. Try {advice}a smaller model or image_size. ({cause})"
    return explain(error)
