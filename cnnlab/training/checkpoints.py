"""Saving an unfinished trial's state with Orbax, and finding the newest copy that is whole."""

import errno
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import logging

from cnnlab.training import hosts
from cnnlab.training.parallel import replicate
from cnnlab.training.step import State

KEPT = 2  # so that one is left when the newest is damaged
# The disk's fault, not the file's.
PASSING = (errno.EIO, errno.EACCES, errno.ENOTCONN, errno.ESTALE)


class Checkpoints:
    """A trial's folders `checkpoints/STEP/`. Each holds a state, and a JSON record beside it."""

    def __init__(self, trial: Path) -> None:
        self._folder = trial.resolve() / "checkpoints"  # Orbax takes absolute paths only

    @hosts.on_first
    def save(self, state: State, record: dict[str, Any]) -> None:
        """Start writing in the background, once the save before has ended."""
        from orbax.checkpoint import args

        self._writer.wait_until_finished()
        for folder in self._saved()[:-KEPT]:
            shutil.rmtree(folder)
        arrays = jax.tree.map(np.array, _storable(state))  # a copy: the next step reuses the memory
        items = args.Composite(state=args.StandardSave(arrays), record=args.JsonSave(record))
        self._writer.save(self._folder / str(int(state.step)), items)

    def restore(self, fresh: State) -> tuple[State, dict[str, Any]] | None:
        """The newest whole checkpoint, in the structure of `fresh`, or None if there is none."""
        if (found := self._read_newest(_storable(fresh))) is None:
            return None
        stored, record = found
        leaves = map(_like, jax.tree.leaves(fresh.optimizer), stored.pop("optimizer"))
        optimizer = jax.tree.unflatten(jax.tree.structure(fresh.optimizer), leaves)
        return replicate(State(**stored, optimizer=optimizer)), record

    @hosts.on_first
    def close(self) -> None:
        """Wait for the last save, and raise its error if it failed."""
        if "_writer" in vars(self):
            self._writer.close()

    @cached_property
    def _writer(self) -> Any:
        """Made on first use: a short trial never saves, and Orbax takes a second to import."""
        import orbax.checkpoint as ocp

        alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
        handler = ocp.CompositeCheckpointHandler(
            composite_options=ocp.CompositeOptions(multiprocessing_options=alone),
            state=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
            record=ocp.JsonCheckpointHandler(multiprocessing_options=alone),
        )
        return ocp.AsyncCheckpointer(handler, multiprocessing_options=alone)

    @hosts.on_first
    def _read_newest(self, like: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]] | None:
        for folder in reversed(self._saved()):
            from orbax.checkpoint import args

            template = jax.tree.map(np.asarray, like)
            wanted = args.Composite(state=args.StandardRestore(template), record=args.JsonRestore())
            try:
                found = self._writer.restore(folder, wanted)
            except Exception as error:  # Orbax and TensorStore raise many kinds
                if isinstance(error, MemoryError) or getattr(error, "errno", None) in PASSING:
                    raise
                logging.warning("%s is damaged, so training goes on from before it.", folder)
                logging.info("Reading it raised: %s", error)
                aside = folder.with_suffix(".damaged")
                shutil.rmtree(aside, ignore_errors=True)
                folder.rename(aside)
            else:
                return found.state, found.record
        return None

    def _saved(self) -> list[Path]:
        """Oldest first. Orbax gives a folder its plain number only when it is complete."""
        folders = (folder for folder in self._folder.glob("*") if folder.name.isdecimal())
        return sorted(folders, key=lambda folder: int(folder.name))


def discard_checkpoints(trial: Path) -> None:
    """Once training has ended: whole, damaged and half-written ones."""
    for folder in list(trial.glob("checkpoints/[0-9]*/")):
        shutil.rmtree(folder)


def _storable(state: State) -> dict[str, Any]:
    """The optimizer's state goes as a plain list, which outlives renamings inside optax."""
    leaves = jax.tree.leaves(state.optimizer)
    plain = [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves]
    return state._asdict() | {"optimizer": plain}


def _like(fresh: jax.Array, stored: Any) -> Any:
    if _is_key(fresh):
        return jax.random.wrap_key_data(stored, impl=jax.random.key_impl(fresh))
    return stored


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
