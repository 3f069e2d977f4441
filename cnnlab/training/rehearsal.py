"""Calling all that a user brought, on shapes alone, so that mistakes surface before training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.module import InterceptorContext

from cnnlab.data import Dataset, preprocessing
from cnnlab.errors import UserError
from cnnlab.layers import BatchNorm, RandomLayer
from cnnlab.models import forward
from cnnlab.models.calling import Variables, mode_arguments
from cnnlab.models.interception import intercepting
from cnnlab.training.config import Config
from cnnlab.training.scoring import score_batch
from cnnlab.training.step import Batch, augmented, initial_state
from cnnlab.training.trainer import count_steps


def rehearse(config: Config, dataset: Dataset, pretrained: Variables | None) -> None:
    jax.eval_shape(partial(_rehearse, config, dataset), pretrained)


def _rehearse(config: Config, dataset: Dataset, pretrained: Variables | None) -> None:
    count, classes = 3, len(dataset.class_names)
    numbers, keys = jnp.zeros(count, jnp.int32), jax.random.split(jax.random.key(0), count)
    batch = Batch(jnp.zeros((count, *dataset.image_shape)), numbers, numbers)
    augmented(config, keys, batch, classes, numbers[0], partners=lambda rows: rows)
    optimizer = config.build_optimizer(count_steps(config, dataset)[1])
    state = initial_state(config, optimizer, jnp.uint32(0), batch.images, pretrained)
    params = state.variables["params"]
    if not params:
        raise UserError("The model has no parameters to train.")
    optimizer.update(params, state.optimizer, params)
    with intercepting(partial(_check_mode_reaches_layer, config.model)):
        logits = forward(config.model, state.variables, batch.images).logits
    if (shape := getattr(logits, "shape", type(logits).__name__)) != (count, classes):
        raise UserError(
            f"The data has {classes} classes, so the model must turn {count} images into logits of "
            f"the shape {(count, classes)}, but it gives {shape}. A `num_classes` field is filled "
            "in for you."
        )
    score_batch(config, preprocessing.fit("none", dataset.train.images), state.variables, batch)


def _check_mode_reaches_layer(
    model: nn.Module, call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext
) -> Any:
    result, layer = call(*args, **kwargs), context.module
    needs_mode = isinstance(layer, BatchNorm | nn.BatchNorm | RandomLayer | nn.Dropout)
    if needs_mode and getattr(layer, "rate", None) != 0 and not mode_arguments(model, train=True):
        raise UserError(
            f"The model's {type(layer).__name__} would never be in training mode. Give the "
            "model's __call__ an argument `train`, and pass it on."
        )
    return result
