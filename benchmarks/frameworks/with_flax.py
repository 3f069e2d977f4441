"""The training step in stock Flax: its own layers under one `jit`, with no special settings."""

import time
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from frameworks.networks import LEARNING_RATE, MOMENTUM, NETWORKS
from frameworks.timing import Measurement, measure


class FlaxKit:
    relu, tanh = staticmethod(nn.relu), staticmethod(nn.tanh)

    def __init__(self, train: bool) -> None:
        self.train = train

    def conv(self, x: Any, features: int, kernel: int, stride: int, pad: int, bias: bool) -> Any:
        he = nn.initializers.he_normal()
        options = {"use_bias": bias, "kernel_init": he, "dtype": x.dtype}
        return nn.Conv(features, (kernel, kernel), stride, pad, **options)(x)

    def norm(self, x: Any) -> Any:
        return nn.BatchNorm(use_running_average=not self.train, dtype=x.dtype)(x)

    def max_pool(self, x: Any, window: int, stride: int, pad: int, ceil: bool = False) -> Any:
        after = pad + ceil * ((window - x.shape[1]) % stride)
        return nn.max_pool(x, (window, window), (stride, stride), [(pad, after)] * 2)

    def halve(self, x: Any) -> Any:
        return nn.avg_pool(x, (2, 2), (2, 2))

    def dropout(self, x: Any, rate: float) -> Any:
        return nn.Dropout(rate, deterministic=not self.train)(x)

    def dense(self, x: Any, features: int) -> Any:
        return nn.Dense(features, dtype=x.dtype)(x.reshape(len(x), -1))

    def join(self, parts: list[Any]) -> Any:
        return jnp.concatenate(parts, -1)

    def mean(self, x: Any) -> Any:
        return x.mean((1, 2))

    def zero_shortcut(self, x: Any, added: int) -> Any:
        return jnp.pad(x[:, ::2, ::2], [(0, 0), (0, 0), (0, 0), (0, added)])


class Network(nn.Module):
    architecture: str

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = True) -> jax.Array:
        return NETWORKS[self.architecture].layers(FlaxKit(train), images).astype(jnp.float32)


def time_step(name: str, batch_size: int, dtype: str) -> Measurement:
    network, optimizer, key = Network(name), optax.sgd(LEARNING_RATE, MOMENTUM), jax.random.key(0)
    images = jax.random.normal(key, (batch_size, *NETWORKS[name].image_shape), dtype)
    batch = images, jax.random.randint(key, (batch_size,), 0, NETWORKS[name].classes)
    # Initialization is not what is measured, so it is compiled the quick way.
    quickly = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
    statistics = jax.jit(network.init, compiler_options=quickly)(key, images[:1])
    params = statistics.pop("params")
    count = sum(leaf.size for leaf in jax.tree.leaves(params))
    state = params, statistics, optimizer.init(params), key

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, images: jax.Array, labels: jax.Array) -> Any:
        params, statistics, momenta, key = state
        key, dropout = jax.random.split(key)

        def loss(params: Any) -> Any:
            variables = {"params": params, **statistics}
            logits, updated = network.apply(
                variables, images, rngs=dropout, mutable=list(statistics)
            )
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), updated

        gradients, statistics = jax.grad(loss, has_aux=True)(params)
        updates, momenta = optimizer.update(gradients, momenta)
        return optax.apply_updates(params, updates), statistics, momenta, key

    start = time.perf_counter()
    compiled = step.lower(state, *batch).compile()
    compile_seconds = time.perf_counter() - start

    def steps(count: int) -> None:
        nonlocal state
        for _ in range(count):
            state = compiled(state, *batch)
        jax.block_until_ready(state)

    return measure(steps, batch_size, count, compile_seconds)
