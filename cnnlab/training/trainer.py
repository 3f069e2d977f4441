"""One config's compiled programs. The seed is an argument, so every seed shares them."""

import itertools
import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cnnlab.data import Dataset
from cnnlab.models.calling import Variables
from cnnlab.training import cpu, defaults, hosts, parallel
from cnnlab.training.config import Config
from cnnlab.training.feed import Feed
from cnnlab.training.order import count_batches
from cnnlab.training.scoring import score_batch, summarized
from cnnlab.training.step import State, initial_state, train_step

SECONDS_BETWEEN_WAITS = 0.5


class Trainer:
    """`config` has its defaults and its dtype filled in; `feed` was placed with `dataset`."""

    def __init__(
        self, config: Config, dataset: Dataset, feed: Feed, pretrained: Variables | None = None
    ) -> None:
        self.config, self.dataset, self.feed = config, dataset, feed
        self._pretrained = pretrained
        self.steps_per_epoch, self.steps = count_steps(config, dataset)
        optimizer = config.build_optimizer(self.steps)

        def step(state: State, feed: Feed, part: Any) -> State:
            batch, epoch = feed.draw(part, state.step), state.step // self.steps_per_epoch
            classes = len(dataset.class_names)
            return train_step(config, optimizer, feed.preprocess, state, batch, classes, epoch)

        def score(variables: Variables, shared: tuple[Feed, Array], part: Any) -> dict[str, Array]:
            feed, shift = shared
            batch = feed.draw(part, 0)
            batch = batch._replace(images=jnp.roll(batch.images, shift, (1, 2)))
            return score_batch(config, feed.preprocess, variables, batch)

        self._initialize = jax.jit(
            partial(initial_state, config, optimizer, dataset.image_shape),
            compiler_options=cpu.run_once_options(),
        )
        self.step = parallel.Program(step, updates_state=True)
        self._score = parallel.Program(score, updates_state=False)
        self._parts: dict[tuple[int, int], Iterator[Any]] = {}  # by the (seed, step) that is next
        self._parts_in_flight = feed.parts_in_flight(config.batch_size)
        self._steps_per_wait = 1

    def start(self, seed: int) -> State:
        return parallel.replicate(self._initialize(np.uint32(seed), self._pretrained))

    def compile(self, state: State) -> None:
        self.step.compile(state, self.feed, next(self._training_parts(0, range(1))))
        self._score.compile(state.variables, self._shifted(0), next(self._scoring_parts("test")))

    def advance(self, state: State) -> tuple[State, int, float]:
        """Queue half a second of steps, but not past an epoch's end, and wait once for them all.

        Returns the new state, which takes the old one's memory, the steps and their seconds.
        """
        seed, step = int(state.seed), int(state.step)
        left_in_epoch = self.steps_per_epoch - step % self.steps_per_epoch
        agreed = int(hosts.gathered(np.int32(self._steps_per_wait)).min())
        count = min(agreed, left_in_epoch, self.steps - step)
        parts = self._parts.pop((seed, step), None)
        parts = parts or self._training_parts(seed, range(step, self.steps))
        start = time.perf_counter()
        for part in itertools.islice(parts, count):
            state = self.step(state, self.feed, part)
        jax.block_until_ready(state)
        seconds = time.perf_counter() - start
        self._parts = {(seed, step + count): parts} if step + count < self.steps else {}
        fitting = math.ceil(count * SECONDS_BETWEEN_WAITS / seconds)
        self._steps_per_wait = min(fitting, self._parts_in_flight, parallel.max_steps_in_flight())
        return state, count, seconds

    def score(self, variables: Variables, split: str, shift: int = 0) -> dict[str, np.ndarray]:
        """Each score of each example of a split, with its images rolled `shift` down and right."""
        shared, batches = self._shifted(shift), []
        queued = (self._score(variables, shared, part) for part in self._scoring_parts(split))
        while some := list(itertools.islice(queued, self._parts_in_flight)):
            batches += jax.device_get(some)

        def in_order(scores: np.ndarray) -> np.ndarray:
            """From (hosts, batches, devices, examples, ...)."""
            flat = scores.swapaxes(0, 1).reshape(-1, *scores.shape[4:])
            return flat[: len(self.dataset.splits[split])]

        scores = hosts.gathered(jax.tree.map(lambda *arrays: np.stack(arrays), *batches))
        return summarized(self.config, jax.tree.map(in_order, scores))

    def _shifted(self, shift: int) -> tuple[Feed, Array]:
        return self.feed, parallel.replicate(np.int32(shift))

    def _training_parts(self, seed: int, steps: range) -> Iterator[Any]:
        return self.feed.training_parts(self.dataset, self.config.batch_size, seed, steps)

    def _scoring_parts(self, split: str) -> Iterator[Any]:
        return self.feed.scoring_parts(self.dataset, self.config.part_size, split)


def count_steps(config: Config, dataset: Dataset) -> tuple[int, int]:
    """The steps of one epoch, and of the whole training."""
    per_epoch = count_batches(len(dataset.train), config.batch_size)
    return per_epoch, max(1, round(defaults.epochs(config, dataset) * per_epoch))
