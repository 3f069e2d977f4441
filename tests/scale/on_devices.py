"""A script that trains the cases of test_devices.py into a folder, on every device."""

import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cnnlab import Optimizer, layers
from cnnlab.data import from_arrays
from cnnlab.models import create
from cnnlab.training import parallel
from tests import tiny


class ReadsBrightness(nn.Module):
    """Calls an image class 1 if it is bright, whatever training does."""

    @nn.compact
    def __call__(self, images):
        brightness = images.mean((1, 2, 3)) + 0 * self.param("unused", nn.initializers.ones, ())
        return jnp.stack([1 - brightness, brightness], -1)


class NormalizesInput(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        ours = layers.BatchNorm(name="ours")(2 * images, train)
        theirs = nn.BatchNorm(not train, momentum=0.9, name="theirs")(2 * images)
        return nn.Dense(2)((ours + theirs).mean((1, 2)))


class RecordsMasks(nn.Module):
    """Keeps each step's dropout mask and noise, for every device, among its statistics."""

    @nn.compact
    def __call__(self, images, train):
        ones = jnp.ones((len(images), 64))
        drawn = [
            layers.Dropout(0.5)(ones, train)[0],
            nn.Dropout(0.5, deterministic=not train)(ones)[0],
            jax.random.normal(self.make_rng("dropout"), (64,)) if train else ones[0],
        ]
        seen = self.variable("record", "seen", jnp.zeros, (2, jax.device_count(), 3, 64))
        if train and not self.is_initializing():
            now = jax.lax.all_gather(jnp.stack(drawn), "devices")
            seen.value = jnp.stack([seen.value[1], now])
        return nn.Dense(3)(images.mean((1, 2)))


class Scanned(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        def layer(_, x):
            return nn.Dropout(0.3, deterministic=not train)(nn.Dense(3)(x)), None

        streams = {"params": True, "dropout": True}
        scan = nn.scan(layer, variable_axes={"params": 0}, split_rngs=streams, length=2)
        return scan(self, images.mean((1, 2)))[0]


class Jitted(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        return nn.jit(tiny.PlainFlax, static_argnums=2)(3)(images, train)


def flat(levels):
    return np.tile(np.uint8(levels)[:, None, None], (1, 2, 2))


def main(folder):
    random = {"augment": ("flip", "shift"), "epochs": 3}
    tiny.train(folder / "plain_flax", model=tiny.PlainFlax(), **random)
    tiny.train(folder / "in_parts", model=tiny.PlainFlax(), accumulate=2, **random)
    tiny.train(folder / "jitted", model=Jitted())
    tiny.train(folder / "scanned", model=Scanned())
    ours = create("convpool_cnn_a", width=0.05, norm="batch")
    larger = from_arrays(**tiny.arrays(size=16))
    tiny.train(folder / "ours", model=ours, dataset=larger, augment=("flip", "shift"), epochs=0.5)

    labels = np.arange(10) % 2
    last_two_wrong = from_arrays(
        flat([0, 0, 255, 255]), [0, 0, 1, 1], flat(255 * labels), [*labels[:8], 1, 0]
    )
    plain = {"dataset": last_two_wrong, "batch_size": 4, "preprocess": "none", "epochs": 1}
    tiny.train(folder / "counting", model=ReadsBrightness(), **plain)
    tiny.train(folder / "statistics", model=NormalizesInput(), **plain)
    for name in ("masks", "masks_again"):
        tiny.train(folder / name, model=RecordsMasks(), batch_size=24, epochs=1)
    many = from_arrays(**tiny.arrays(train=2400, size=2))
    tiny.train(folder / "many_steps", dataset=many, batch_size=4, optimizer=Optimizer("sgd", 0.01))

    parallel.loops_are_fast = lambda: True  # as on an accelerator
    tiny.train(folder / "looped", model=tiny.PlainFlax(), **random)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
