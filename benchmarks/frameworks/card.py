"""The device that JAX finds, and how fast it multiplies matrices."""

import jax

from frameworks.timing import seconds_per_step


def describe() -> tuple[str, str, int]:
    """The platform, the model and how many there are."""
    devices = jax.local_devices()
    return devices[0].platform, devices[0].device_kind, len(devices)


def peak_flops(side: int) -> float:
    """On random numbers, since a card runs faster on zeros than it can in training."""
    left, right = jax.random.normal(jax.random.key(0), (2, side, side), "bfloat16")
    multiply = jax.jit(jax.numpy.matmul)

    def products(count: int) -> None:
        for _ in range(count):
            product = multiply(left, right)
        product.block_until_ready()

    return 2 * side**3 / seconds_per_step(products)
