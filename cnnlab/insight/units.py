"""What a unit responds to: in real images, and in one that is made for it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.module import InterceptorContext
from jax import Array
from numpy.typing import ArrayLike

from cnnlab.errors import UserError
from cnnlab.insight.effective_field import centre
from cnnlab.insight.receptive_field import AxisField, ReceptiveField
from cnnlab.insight.specimen import Pipeline, Specimen
from cnnlab.layers import Activation
from cnnlab.models.interception import intercepting

STEP, DECAY = 0.9, 0.95  # the most that a step adds to a pixel, and what it keeps; before a sigmoid
FAINT, LOUD = 0.02, 1.5  # noise
SMOOTHING = 1.5  # the power of the frequency by which the gradient is divided
COLOUR_SHARE = 0.4  # in photographs the channels mostly move together


class Patch(NamedTuple):
    activation: float
    image: int  # its place among the images
    position: tuple[int, int]  # in the feature map
    box: tuple[slice, slice]  # `images[image][box]` is what the unit saw


def top_patches(
    net: Specimen, images: ArrayLike, layer: str, channels: Sequence[int], count: int = 8
) -> list[list[Patch]]:
    """For each channel, the `count` places that excite it most, the strongest first.

    A place is left out if its receptive field is centred within that of a stronger one.
    """
    field, chosen = field_of(net, layer), _checked_channels(net, layer, channels)
    batch = net.checked(images)
    maps = net.in_batches(lambda run, x: run(x).activations[layer][..., chosen], batch)
    return [_peaks(np.array(each, np.float32), field, count) for each in np.moveaxis(maps, -1, 0)]


def optimized_inputs(
    net: Specimen, layer: str, channels: Sequence[int], steps: int = 32, seed: int = 0
) -> np.ndarray:
    """(channels, H, W, C): for each channel, an image that excites the unit at its map's centre.

    Gradient ascent from faint noise, with a gradient that is smoothed to favour coarse patterns.
    A silent unit has no gradient, so the layer's own `Activation` is left out. One that is silent
    even so gets loud noise until it fires, and a grey image if it never does.
    """
    chosen, (row, column) = _checked_channels(net, layer, channels), centre(net, layer)
    field = net.layer(layer).receptive_field
    side = min(field.rows.size, net.image_shape[0]) if field else net.image_shape[0]

    def excitation(run: Pipeline, raw: Array) -> Array:
        with intercepting(partial(_without_activation, layer)):
            maps = run(nn.sigmoid(raw)).activations[layer]
        return maps[np.arange(len(chosen)), row, column, chosen].sum()

    def ascend(run: Pipeline, raw: Array, if_silent: Array) -> Array:
        direction = _smoothed(jax.grad(excitation, argnums=1)(run, raw), coarsest=side / 3)
        largest = jnp.abs(direction).max((1, 2, 3), keepdims=True)
        return jnp.where(largest > 0, DECAY * raw + STEP * direction / largest, if_silent)

    shape = (len(chosen), *net.image_shape)
    noise = partial(np.random.default_rng(seed).standard_normal, shape, np.float32)
    step, raw = net.compiled(ascend, stock=False), jnp.asarray(FAINT * noise())
    for number in range(steps):  # not a `scan`, in which the CPU's convolution gradients crawl
        raw = step(raw, LOUD * noise() if number < steps / 2 else np.zeros(shape, np.float32))
    return np.asarray(nn.sigmoid(raw))


def field_of(net: Specimen, layer: str) -> ReceptiveField:
    found = net.layer(layer)
    if found.receptive_field is None:
        cause = found.unknown_operation
        raise UserError(
            f"The receptive field of {layer} cannot be traced through {cause}."
            if cause
            else f"{layer} does not depend on the image."
        )
    return found.receptive_field


def _checked_channels(net: Specimen, layer: str, channels: Sequence[int]) -> np.ndarray:
    count = net.layer(layer).shape[-1]
    if np.ndim(channels) != 1 or not len(channels) or not set(channels) <= set(range(count)):
        raise UserError(f"Give a list of {layer}'s channels, 0 to {count - 1}, not {channels!r}.")
    return np.array(channels, int)


def _peaks(maps: np.ndarray, field: ReceptiveField, count: int) -> list[Patch]:
    """Overwrites `maps`, which are (N, H, W)."""
    patches: list[Patch] = []
    while len(patches) < count and maps.max() > -np.inf:
        image, row, column = map(int, np.unravel_index(maps.argmax(), maps.shape))
        activation = float(maps[image, row, column])
        patches.append(Patch(activation, image, (row, column), field.box(row, column)))
        maps[image, _around(row, field.rows), _around(column, field.columns)] = -np.inf
    return patches


def _around(position: int, axis: AxisField) -> slice:
    reach = (axis.size - 1) // 2 // abs(axis.stride or 1)
    return slice(max(0, position - reach), position + reach + 1)


def _smoothed(gradient: Array, coarsest: float) -> Array:
    """Patterns that repeat over more than `coarsest` pixels gain nothing more."""
    _, height, width, _ = gradient.shape
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))[..., None]
    gain = np.maximum(frequency, 1 / coarsest).astype(np.float32) ** -SMOOTHING
    spectrum = jnp.fft.rfft2(gradient, axes=(1, 2)) * gain
    smooth = jnp.fft.irfft2(spectrum, (height, width), axes=(1, 2))
    return COLOUR_SHARE * smooth + (1 - COLOUR_SHARE) * smooth.mean(-1, keepdims=True)


def _without_activation(
    layer: str, call: Callable[..., Any], args: Any, kwargs: Any, at: InterceptorContext
) -> Any:
    own = (layer, f"{layer}/activation")
    if isinstance(at.module, Activation) and "/".join(at.module.path) in own:
        return args[0]
    return call(*args, **kwargs)
