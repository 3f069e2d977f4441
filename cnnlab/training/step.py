"""The training step: a pure function of one device's share of a batch."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from cnnlab.data.augmentation import augment
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.errors import UserError
from cnnlab.models import Network, forward, initialize, transfer
from cnnlab.models.calling import Outputs, Variables
from cnnlab.ops.substitution import substituted
from cnnlab.training.config import Config
from cnnlab.training.fine_tuning import frozen_statistics, without_body_gradients
from cnnlab.training.parallel import AXIS, average
from cnnlab.training.running_statistics import prompt_statistics
from cnnlab.training.whole_batch import example_keys, random_streams, whole_batch

Learned = tuple[Any, Variables, dict[str, Array]]  # gradients, new statistics, loss and accuracy


class State(NamedTuple):
    """All that changes in training. Every random choice follows from `seed` and `step`."""

    seed: Array
    step: Array
    variables: dict[str, Any]  # float32 "params", and statistics such as "batch_stats"
    optimizer: optax.OptState
    totals: dict[str, Array]  # loss and accuracy, summed over the steps since they were read


class Batch(NamedTuple):
    images: Array  # (N, H, W, C) floats from 0 to 1
    labels: Array  # (N,)
    examples: Array  # (N,): in training, each one's number in the split


def initial_state(
    config: Config,
    optimizer: optax.GradientTransformation,
    seed: Array,
    images: Array,
    pretrained: Variables | None,
) -> State:
    """`images` are the model's inputs, for a layer that fits itself to the data."""
    variables = initialize(config.model, _key(seed, "weights"), images)
    if pretrained is not None:
        variables = transfer(pretrained, variables)
    totals = {"loss": jnp.zeros(()), "accuracy": jnp.zeros(())}
    return State(seed, jnp.int32(0), variables, optimizer.init(variables["params"]), totals)


def train_step(
    config: Config,
    optimizer: optax.GradientTransformation,
    preprocess: Preprocessing,
    state: State,
    batch: Batch,
    classes: int,
    epoch: Array,
) -> State:
    keys = jax.random.fold_in(_key(state.seed, "augment"), state.step)
    keys = example_keys(keys, len(batch.labels))
    images, targets = augmented(config, keys, batch, classes, epoch, _previous_in_whole_batch)
    params = state.variables["params"]
    key = jax.random.fold_in(_key(state.seed, "model"), state.step)
    learn = partial(_gradients, config, params)
    learn = learn if config.accumulate == 1 else partial(_in_parts, learn, config.accumulate)
    gradients, statistics, scores = learn(_statistics(state), key, preprocess(images), targets)
    gradients, statistics, scores = average((gradients, statistics, scores))
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
    return state._replace(
        step=state.step + 1,
        variables={**statistics, "params": optax.apply_updates(params, updates)},
        optimizer=optimizer_state,
        totals=jax.tree.map(jnp.add, state.totals, scores),
    )


def _gradients(
    config: Config, params: Any, statistics: Variables, key: Array, images: Array, targets: Array
) -> Learned:
    def objective(params: Any) -> tuple[Array, tuple[Array, Variables]]:
        params = without_body_gradients(params) if config.frozen_body else params
        outputs = run_model(config, {**statistics, "params": params}, images, random_streams(key))
        heads = [(outputs.logits, 1.0), *outputs.auxiliary]
        loss = sum(weight * training_loss(config, logits, targets) for logits, weight in heads)
        return jnp.mean(loss), (outputs.logits, outputs.statistics)

    with_gradients = jax.value_and_grad(with_our_operations(config.model, objective), has_aux=True)
    frozen = frozen_statistics() if config.frozen_body else nullcontext()
    with whole_batch(len(images)), prompt_statistics(), frozen:
        (loss, (logits, updated)), gradients = with_gradients(params)
    # A mixed image counts as its larger part's class, so that a perfect model still scores 1.
    scores = {"loss": loss, "accuracy": jnp.mean(logits.argmax(-1) == targets.argmax(-1))}
    return gradients, optax.tree.cast_like(updated, statistics), scores


def _in_parts(
    learn: Callable[..., Learned], parts: int, statistics: Variables, key: Array, *batch: Array
) -> Learned:
    """Gradient accumulation. Examples are dealt out in turn, so any devices make the same parts."""

    def add_part(so_far: Learned, part: tuple[Array, ...]) -> tuple[Learned, None]:
        gradients, statistics, scores = learn(so_far[1], *part)
        means = optax.tree.add_scale(so_far[::2], 1 / parts, (gradients, scores))
        return (means[0], statistics, means[1]), None

    dealt = [rows.reshape(-1, parts, *rows.shape[1:]).swapaxes(0, 1) for rows in batch]
    shapes = jax.eval_shape(learn, statistics, key, *(rows[0] for rows in dealt))
    gradients, _, scores = optax.tree.zeros_like(shapes)
    start = (gradients, statistics, scores)
    return lax.scan(add_part, start, (jax.random.split(key, parts), *dealt))[0]


def augmented(
    config: Config,
    keys: Array,
    batch: Batch,
    classes: int,
    epoch: Array,
    partners: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """The batch's images after augmentation, and their (N, classes) targets."""
    facts = {"example": batch.examples, "epoch": jnp.full(len(keys), epoch)}
    targets = jax.nn.one_hot(batch.labels, classes)
    return augment(config.augment, keys, batch.images, targets, facts, partners)


def run_model(
    config: Config, variables: Variables, images: Array, rngs: dict[str, Array] | None = None
) -> Outputs:
    """The model in the config's dtype, with float32 logits. Giving `rngs` means training."""
    outputs = forward(config.model, *in_dtype(config, variables, images), bool(rngs), rngs)
    return outputs._replace(logits=outputs.logits.astype(jnp.float32))


def with_our_operations(model: nn.Module, runs_model: Callable[..., Any]) -> Callable[..., Any]:
    """So that a model of Flax's own layers is fast on the CPU too."""
    return runs_model if isinstance(model, Network) else substituted(runs_model)


def in_dtype(config: Config, variables: Variables, images: Array) -> tuple[Variables, Array]:
    params, images = optax.tree.cast((variables["params"], images), config.dtype)
    return {**variables, "params": params}, images


def training_loss(config: Config, logits: Array, targets: Array) -> Array:
    """The loss that training lowers, (N,), for (N, classes) targets."""
    targets = optax.smooth_labels(targets, config.label_smoothing)
    loss = (config.loss or optax.softmax_cross_entropy)(logits.astype(jnp.float32), targets)
    return per_example("The loss", loss, len(targets))


def per_example(subject: str, values: Array, count: int) -> Array:
    if jnp.shape(values) != (count,):
        raise UserError(
            f"{subject} must give one value per example, the shape ({count},) for a batch of "
            f"{count}, but gave {jnp.shape(values)}. cnnlab takes the mean itself."
        )
    return values.astype(jnp.float32)


def _key(seed: Array, purpose: str) -> Array:
    return jax.random.fold_in(jax.random.key(seed), ("weights", "augment", "model").index(purpose))


def _previous_in_whole_batch(rows: Array) -> Array:
    """For each row, the one before it. Only each device's last row has to travel."""
    last_rows = lax.all_gather(rows[-1:], AXIS)
    return jnp.concatenate([last_rows[(lax.axis_index(AXIS) - 1) % len(last_rows)], rows[:-1]])


def _statistics(state: State) -> dict[str, Any]:
    return {name: tree for name, tree in state.variables.items() if name != "params"}
