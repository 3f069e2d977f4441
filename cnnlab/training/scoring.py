"""The evaluation step: every score of every example, so that the caller can count each once."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from cnnlab.data.preprocessing import Preprocessing
from cnnlab.errors import UserError, unknown
from cnnlab.models import layer_gradients
from cnnlab.models.calling import Outputs, Variables
from cnnlab.training.config import Config
from cnnlab.training.step import (
    Batch,
    in_dtype,
    per_example,
    run_model,
    training_loss,
    with_our_operations,
)

MOST_CLASSES_WITHOUT_TOP_5 = 10


def score_batch(
    config: Config, preprocess: Preprocessing, variables: Variables, batch: Batch
) -> dict[str, Array]:
    """(N, ...) arrays by name: "prediction", "accuracy", "loss" and whatever the config adds."""
    labels, shifted = batch.labels, jnp.roll(batch.images, 1, (1, 2))
    views = {name: _views(name, t(batch.images)) for name, t in config.test_transforms.items()}

    def classify(images: Array) -> Array:
        return run_model(config, variables, preprocess(images)).logits

    logits_of = _run_each(
        with_our_operations(config.model, classify),
        [batch.images, shifted, *(view for some in views.values() for view, _ in some)],
    )
    logits = logits_of(batch.images)
    # JAX would sort a plain dict, and a metric by layer must keep the layers' order.
    scores = OrderedDict(prediction=logits.argmax(-1), **_accuracy_and_loss(logits, labels))
    if logits.shape[-1] > MOST_CLASSES_WITHOUT_TOP_5:
        among_best = (jax.lax.top_k(logits, 5)[1] == labels[:, None]).any(-1)
        scores["top5_accuracy"] = among_best.astype(jnp.float32)
    if config.loss is not None:
        scores["own_loss"] = training_loss(config, logits, jax.nn.one_hot(labels, logits.shape[-1]))

    @cache
    def activations() -> dict[str, Array]:
        return run_model(config, variables, preprocess(batch.images)).activations

    @cache
    def gradients() -> dict[str, Array]:
        def summed_loss(outputs: Outputs) -> Array:
            return _accuracy_and_loss(outputs.logits.astype(jnp.float32), labels)["loss"].sum()

        inputs = in_dtype(config, variables, preprocess(batch.images))
        found = layer_gradients(config.model, *inputs, summed_loss)[1]
        return {name: found[name] for name in activations() if name in found}

    on_request = {"activations": activations, "gradients": gradients}
    for name, metric in config.metrics.items():
        wanted = inspect.signature(metric).parameters
        extra = {key: _ByLayer(make()) for key, make in on_request.items() if key in wanted}
        scores |= _metric_columns(name, metric, metric(logits, labels, **extra), len(labels))
    for name, some in views.items():
        weights = jnp.array([weight for _, weight in some])
        changed = jnp.average(jnp.stack([logits_of(view) for view, _ in some]), 0, weights)
        for score, values in _accuracy_and_loss(changed, labels).items():
            if (column := f"{name}_{score}") in scores:
                raise UserError(f"A metric and a test transform both make the column {column!r}.")
            scores[column] = values
    is_consistent = logits_of(shifted).argmax(-1) == scores["prediction"]
    scores["shift_consistency"] = is_consistent.astype(jnp.float32)
    return scores


def summarized(config: Config, scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A whole split's scores, after each metric's `summarize`, and with the mean over layers."""
    finished = dict(scores)
    for name, metric in config.metrics.items():
        columns = [column for column in scores if column.partition("/")[0] == name]
        if hasattr(metric, "summarize"):
            finished |= {c: np.array([float(metric.summarize(scores[c]))]) for c in columns}
        finished[name] = np.mean([finished[column] for column in columns], axis=0)
    return finished


def _views(name: str, changed: Any) -> Sequence[tuple[Array, float]]:
    """A test transform gives images, or weighted views of them whose logits are averaged."""
    if not isinstance(changed, list | tuple):
        return [(changed, 1.0)]
    are_pairs = all(isinstance(view, tuple) and len(view) == 2 for view in changed)
    if not are_pairs or sum(weight for _, weight in changed) <= 0:
        raise UserError(
            f"The test transform {name!r} must give images, or a list of (images, weight) whose "
            "weights add up to more than 0."
        )
    return changed


def _run_each(model: Callable[[Array], Array], batches: list[Array]) -> Callable[[Array], Array]:
    """Returns a look-up of each batch's logits. The model is compiled once for each shape."""
    by_shape: dict[tuple[int, ...], dict[int, Array]] = {}
    for batch in batches:
        by_shape.setdefault(batch.shape, {})[id(batch)] = batch
    logits: dict[int, Array] = {}
    for alike in by_shape.values():
        logits.update(zip(alike, jax.lax.map(model, jnp.stack([*alike.values()])), strict=True))
    return lambda batch: logits[id(batch)]


def _metric_columns(
    name: str, metric: Callable[..., object], values: Array | Mapping[str, Array], count: int
) -> dict[str, Array]:
    if not isinstance(values, Mapping):
        columns = {name: values}
    elif not (columns := {f"{name}/{layer}": value for layer, value in values.items()}):
        raise UserError(f"The metric {name!r} gave an empty dict.")
    if hasattr(metric, "summarize") and all(jnp.shape(v)[:1] == (count,) for v in columns.values()):
        return columns
    return {key: per_example(f"The metric {key!r}", value, count) for key, value in columns.items()}


def _accuracy_and_loss(logits: Array, labels: Array) -> dict[str, Array]:
    return {
        "accuracy": (logits.argmax(-1) == labels).astype(jnp.float32),
        "loss": optax.softmax_cross_entropy_with_integer_labels(logits, labels),
    }


class _ByLayer(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise unknown("activation", name, self)
