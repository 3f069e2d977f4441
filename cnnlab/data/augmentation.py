"""Applying random changes to a batch of training images, on the device.

An augmentation is a function `(key, image) -> image` on one (H, W, C) image of floats from 0 to 1.
It gets more by naming further parameters: `epoch`; `example`, its number in the training split;
and `other`, another image of the batch, with which it must return `(image, the other's share)`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from cnnlab.data import transforms
from cnnlab.errors import UserError, unknown

Augmentation = Callable[..., Any]

AUTO = "auto"  # stands for the steps that suit the data
NAMED: dict[str, Augmentation] = {
    "flip": transforms.Flip(),
    "alternating_flip": transforms.AlternatingFlip(),
    "shift": transforms.Shift(),
    "resized_crop": transforms.ResizedCrop(),
    "colour_jitter": transforms.ColourJitter(),
    "cutout": transforms.Cutout(),
    "mixup": transforms.Mixup(),
    "cutmix": transforms.CutMix(),
}


def check(step: str | Augmentation) -> None:
    if isinstance(step, str) and step not in (AUTO, *NAMED):
        raise unknown("augmentation", step, (AUTO, *NAMED))
    if isinstance(step, type):
        raise UserError(f"augment takes instances: write {step.__name__}(), with the brackets.")


def augment(
    steps: Sequence[str | Augmentation],
    keys: Array,
    images: Array,
    targets: Array,
    facts: Mapping[str, Array],
    partners: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """Apply `steps` in turn to (N, H, W, C) images and their (N, classes) targets.

    `keys` and each of `facts` have one item per image. `partners` gives each row its `other`.
    """
    for number, step in enumerate(steps):
        function = NAMED[step] if isinstance(step, str) else step
        wanted = inspect.signature(function).parameters
        extra = {name: values for name, values in facts.items() if name in wanted}
        own_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, number)
        if "other" in wanted:
            mixed = jax.vmap(function)(own_keys, images, other=partners(images), **extra)
            if not isinstance(mixed, tuple) or jnp.shape(mixed[-1]) != (len(images),):
                raise UserError("With `other`, an augmentation returns (image, the other's share).")
            changed, shares = mixed
            targets += shares[:, None] * (partners(targets) - targets)
        else:
            changed = jax.vmap(function)(own_keys, images, **extra)
        if (shape := getattr(changed, "shape", ())) != images.shape:
            shapes = f"{images.shape[1:]} to {shape[1:]}"
            raise UserError(f"An augmentation must keep the image's shape, not change {shapes}.")
        images = changed
    return images, targets
