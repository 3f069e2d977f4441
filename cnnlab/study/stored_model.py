"""How a trial finds its model again, without the user's files or data.

cnnlab's own models are rebuilt from config.json, which runs no code. Any other is stored as
source, or as a pickle if no source can be written that computes the same.
"""

from __future__ import annotations

import math
import pickle
import platform
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from cnnlab import models, ops
from cnnlab.errors import UserError, blame, explain
from cnnlab.fields import replace_fields
from cnnlab.files import write_arrays
from cnnlab.study.canonical import canonical, digest
from cnnlab.study.definitions import NoSource, is_library
from cnnlab.study.identity import identify
from cnnlab.study.model_source import REGISTRIES, model_source

if TYPE_CHECKING:
    from cnnlab.data import Dataset
    from cnnlab.training.config import Config

SOURCE_FILE, PICKLE_FILE, EXAMPLES_FILE = "model.py", "model.pickle", "examples.npz"
FEWEST_EXAMPLES, MOST_EXAMPLES, EXAMPLES_BYTES = 8, 128, 2**18


def model_files(config: Config, image_shape: tuple[int, ...]) -> dict[str, str | bytes]:
    """What `load_model` needs beside config.json, by file name. This traces a user's model."""
    try:
        return {} if _is_own(config) else _as_code(config.model, image_shape)
    except Exception as error:  # the study's results do not depend on it
        kind = type(config.model).__name__
        logging.warning("%s will train, but cannot be loaded later: %s", kind, explain(error))
        return {}


def store_examples(folder: Path, dataset: Dataset) -> None:
    """Some test images, to look at without the data."""
    fitting = EXAMPLES_BYTES // math.prod(dataset.stored_shape)
    count = min(max(fitting, FEWEST_EXAMPLES), MOST_EXAMPLES, len(dataset.test))
    rows = np.arange(count) * len(dataset.test) // count
    arrays = {"images": dataset.test.images[rows], "labels": dataset.test.labels[rows]}
    write_arrays(folder / EXAMPLES_FILE, arrays)


def load_model(folder: Path, record: Mapping[str, Any]) -> nn.Module:
    """`record` is the trial's config.json. A model of the user's runs the code that was stored."""
    if (path := folder / SOURCE_FILE).exists():
        with blame(f"Cannot load {path}"):
            return _run(path.read_text("utf-8"), path)
    if (path := folder / PICKLE_FILE).exists():
        return _unpickle(path, record["versions"]["python"])
    with blame(f"{folder} has no {SOURCE_FILE}, and its config.json is not enough"):
        return _own_model(record["config"])


def shapes_of_variables(model: nn.Module, image_shape: tuple[int, ...]) -> dict[str, Any]:
    images = jax.ShapeDtypeStruct((1, *image_shape), jnp.float32)
    return jax.eval_shape(lambda x: models.initialize(model, jax.random.key(0), x), images)


def _own_model(config: Mapping[str, Any]) -> nn.Module:
    kinds = {type(model).__name__: type(model) for model in map(models.create, models.names())}
    if config["model"] not in kinds:
        raise UserError(f"{config['model']} is not one of cnnlab's models.")
    prefix = "model."
    fields = {key.removeprefix(prefix): config[key] for key in config if key.startswith(prefix)}
    return replace_fields(kinds[config["model"]](), fields, prefix)


def _is_own(config: Config) -> bool:
    with suppress(UserError):
        return _own_model(identify(config).values) == config.model
    return False


def _as_code(model: nn.Module, image_shape: tuple[int, ...]) -> dict[str, str | bytes]:
    try:
        source = model_source(model)
        with _registries_kept():
            rebuilt = _program(_run(source, Path(SOURCE_FILE)), image_shape)
        if rebuilt != _program(model, image_shape):
            raise NoSource("its source computes something else")
    except Exception as error:
        logging.info("The model is stored as a pickle: %s", explain(error))
        return {PICKLE_FILE: _pickled(model)}
    return {SOURCE_FILE: source}


def _run(source: str, path: Path) -> nn.Module:
    module = types.ModuleType(f"cnnlab_stored_model_{digest(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module.model


def _program(model: nn.Module, image_shape: tuple[int, ...]) -> tuple[dict[str, Any], str]:
    """Equal for models that have the same variables and do the same with them."""
    variables = shapes_of_variables(model, image_shape)
    images = jax.ShapeDtypeStruct((1, *image_shape), jnp.float32)
    logits = jax.jit(lambda variables, images: models.forward(model, variables, images).logits)
    with ops.stock(True):  # quicker to lower
        return variables, logits.lower(variables, images).as_text()


@contextmanager
def _registries_kept() -> Iterator[None]:
    before = [(registry, dict(registry)) for registry in REGISTRIES.values()]
    try:
        yield
    finally:
        for registry, entries in before:
            registry.clear()
            registry.update(entries)


def _pickled(model: nn.Module) -> bytes:
    """With the user's code in it, and what the user registered under a name that it mentions."""
    import cloudpickle

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            is_plain = type(module) is types.ModuleType and module.__name__ == name
            if is_plain and hasattr(module, "__file__") and not is_library(module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        alone = cloudpickle.dumps(model)
        registered = [
            (path, name, entry)
            for path, registry in REGISTRIES.items()
            for name, entry in registry.items()
            if canonical(name) != name and name.encode() in alone
        ]
        return cloudpickle.dumps((model, registered))


def _unpickle(path: Path, python: str) -> nn.Module:
    if python.split(".")[:2] != list(platform.python_version_tuple()[:2]):  # it holds bytecode
        raise UserError(
            f"{path} was written by Python {python}, and no other minor version can load it. "
            "There, `cnnlab export` makes a model that needs only JAX."
        )
    with blame(f"Cannot load {path}"):
        model, registered = pickle.loads(path.read_bytes())
    for registry, name, entry in registered:
        REGISTRIES[registry][name] = entry
    return model
