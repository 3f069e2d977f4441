"""One config's compiled programs. The seed is an argument, so every seed shares them."""

import itertools
import math
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cnnlab.data import Dataset
from cnnlab.data.preprocessing import Preprocessing, evenly_spaced
from cnnlab.models.calling import Variables
from cnnlab.training import cpu, defaults, hosts, parallel
from cnnlab.training.config import Config
from cnnlab.training.feed import Feed
from cnnlab.training.order import count_batches
from cnnlab.training.scoring import score_batch, summarized
from cnnlab.training.step import State, initial_state, train_step

SECONDS_BETWEEN_WAITS = 0.5
MOST_VALUES_AT_START = 2**22  # of the training images that a model is initialized on


class Trainer:
    """`config` has its defaults and its dtype filled in; `feed` was placed with `dataset`.

    An accelerator that holds the data loops by itself: one call takes many steps, or scores a
    whole split. Otherwise the host queues a call for each batch.
    """

    def __init__(
        self, config: Config, dataset: Dataset, feed: Feed, pretrained: Variables | None = None
    ) -> None:
        self.config, self.dataset, self.feed = config, dataset, feed
        self.steps_per_epoch, self.steps = count_steps(config, dataset)
        self._optimizer = config.build_optimizer(self.steps)
        rows = evenly_spaced(len(dataset.train), dataset.image_shape, MOST_VALUES_AT_START)
        self._sample, self._pretrained = dataset.train.images[rows], pretrained

        self._begin = jax.jit(self._initial_state, compiler_options=cpu.run_once_options())
        self.step = parallel.Program(self._take_steps, updates_state=True)
        self._score = parallel.Program(self._score_batches, updates_state=False)
        self._parts: dict[tuple[int, int], Iterator[Any]] = {}  # by the (seed, step) that is next
        self._parts_in_flight = feed.parts_in_flight(config.batch_size)
        self._steps_per_wait = 1
        self._count = cache(lambda steps: parallel.replicate(np.int32(steps)))

    def start(self, seed: int) -> State:
        origins = self.feed.preprocess, self._sample, self._pretrained
        return parallel.replicate(self._begin(np.uint32(seed), *origins))

    def compile(self, state: State) -> None:
        part = next(self._training_parts(0, range(1)))
        self.step.compile(state, (self.feed, self._count(1)), part)
        self._score.compile(state.variables, self.feed, next(self._scoring_parts("test")))

    def advance(self, state: State) -> tuple[State, int, float]:
        """Take half a second of steps, but not past an epoch's end, and wait once for them all.

        Returns the new state, which takes the old one's memory, the steps and their seconds.
        """
        seed, step = int(state.seed), int(state.step)
        left_in_epoch = self.steps_per_epoch - step % self.steps_per_epoch
        agreed = int(hosts.gathered(np.int32(self._steps_per_wait)).min())
        count = min(agreed, left_in_epoch, self.steps - step)
        parts = self._parts.pop((seed, step), None)
        parts = parts or self._training_parts(seed, range(step, self.steps))
        per_call = count if self.feed.loops else 1
        start = time.perf_counter()
        for part in itertools.islice(parts, 0, count, per_call):
            state = self.step(state, (self.feed, self._count(per_call)), part)
        jax.block_until_ready(state)
        seconds = time.perf_counter() - start
        self._parts = {(seed, step + count): parts} if step + count < self.steps else {}
        fitting = math.ceil(count * SECONDS_BETWEEN_WAITS / seconds)
        self._steps_per_wait = min(fitting, self._parts_in_flight, parallel.max_steps_in_flight())
        return state, count, seconds

    def score(self, variables: Variables, split: str) -> dict[str, np.ndarray]:
        """Each score of each example of a split."""
        results = []
        queued = (self._score(variables, self.feed, part) for part in self._scoring_parts(split))
        while some := list(itertools.islice(queued, self._parts_in_flight)):
            results += jax.device_get(some)

        def in_order(scores: np.ndarray) -> np.ndarray:
            """From (hosts, devices, batches, examples, ...)."""
            flat = np.moveaxis(scores, 2, 0).reshape(-1, *scores.shape[4:])
            return flat[: len(self.dataset.splits[split])]

        scores = hosts.gathered(jax.tree.map(lambda *arrays: np.concatenate(arrays, 1), *results))
        return summarized(self.config, jax.tree.map(in_order, scores))

    def _initial_state(
        self, seed: Array, preprocess: Preprocessing, pixels: Array, pretrained: Variables | None
    ) -> State:
        images = preprocess(preprocess.to_floats(pixels))
        return initial_state(self.config, self._optimizer, seed, images, pretrained)

    def _take_steps(self, state: State, shared: tuple[Feed, Array], part: Any) -> State:
        """The count is an argument, so that one program can stop at any step."""
        (feed, count), classes = shared, len(self.dataset.class_names)

        def step(_: Any, state: State) -> State:
            batch, epoch = feed.draw(part, state.step), state.step // self.steps_per_epoch
            recipe = self.config, self._optimizer, feed.preprocess
            return train_step(*recipe, state, batch, classes, epoch)

        return lax.fori_loop(0, count, step, state) if feed.loops else step(0, state)

    def _score_batches(self, variables: Variables, feed: Feed, part: Any) -> dict[str, Array]:
        def score(number: Array | int) -> dict[str, Array]:
            return score_batch(self.config, feed.preprocess, variables, feed.draw(part, number))

        if feed.loops:
            return lax.map(score, jnp.arange(len(part)))
        return jax.tree.map(lambda scores: scores[None], score(0))

    def _training_parts(self, seed: int, steps: range) -> Iterator[Any]:
        return self.feed.training_parts(self.dataset, self.config.batch_size, seed, steps)

    def _scoring_parts(self, split: str) -> Iterator[Any]:
        return self.feed.scoring_parts(self.dataset, self.config.part_size, split)


def count_steps(config: Config, dataset: Dataset) -> tuple[int, int]:
    """The steps of one epoch, and of the whole training."""
    per_epoch = count_batches(len(dataset.train), config.batch_size)
    return per_epoch, max(1, round(defaults.epochs(config, dataset) * per_epoch))
