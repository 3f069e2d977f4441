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
from cnnlab.insight.specimen import Specimen
from cnnlab.layers import Activation
from cnnlab.models.calling import Variables

LEARNING_RATE = 0.08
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
    maps = net.in_batches(
        lambda variables, x: net.forward(variables, x).activations[layer][..., chosen],
        net.checked(images),
    )
    return [_peaks(np.array(each, np.float32), field, count) for each in np.moveaxis(maps, -1, 0)]


def optimized_inputs(
    net: Specimen, layer: str, channels: Sequence[int], steps: int = 48, seed: int = 0
) -> np.ndarray:
    """(channels, H, W, C): for each channel, an image that excites the unit at its map's centre.

    Gradient ascent from faint noise, on a spectrum that favours coarse patterns as photographs do.
    The layer's own activation function is left out, or a unit that starts silent would stay so.
    """
    import optax  # which `summary` should not wait for

    chosen, (row, column) = _checked_channels(net, layer, channels), centre(net, layer)
    optimizer, render = optax.adam(LEARNING_RATE), partial(_render, net.image_shape)

    def excitation(spectra: Array, variables: Variables) -> Array:
        with nn.intercept_methods(partial(_without_activation, layer)):
            maps = net.forward(variables, render(spectra)).activations[layer]
        return maps[np.arange(len(chosen)), row, column, chosen].sum()

    def ascend(variables: Variables, spectra: Array, state: Any) -> tuple[Array, Any]:
        updates, state = optimizer.update(jax.grad(excitation)(spectra, variables), state)
        return spectra - updates, state

    height, width, colours = net.image_shape
    shape = (2, len(chosen), colours, height, width // 2 + 1)
    spectra = jnp.asarray(np.random.default_rng(seed).normal(0, 0.01, shape), jnp.float32)
    step, state = net.compiled(ascend), optimizer.init(spectra)
    for _ in range(steps):  # not a `scan`, in which the CPU's convolution gradients are very slow
        spectra, state = step(spectra, state)
    return np.asarray(jax.jit(render)(spectra))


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


def _render(image_shape: tuple[int, ...], spectra: Array) -> Array:
    """Real and imaginary parts, (2, N, C, H, W / 2 + 1), as images from 0 to 1."""
    height, width, _ = image_shape
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    scale = 0.25 / np.maximum(frequency, 4 / max(height, width)).astype(np.float32)
    planes = jnp.fft.irfft2(jax.lax.complex(*spectra) * scale, (height, width), norm="ortho")
    planes = COLOUR_SHARE * planes + (1 - COLOUR_SHARE) * planes.mean(1, keepdims=True)
    return nn.sigmoid(jnp.moveaxis(planes, 1, -1))


def _without_activation(
    layer: str, call: Callable[..., Any], args: Any, kwargs: Any, at: InterceptorContext
) -> Any:
    own = (layer, f"{layer}/activation")
    if isinstance(at.module, Activation) and "/".join(at.module.path) in own:
        return args[0]
    return call(*args, **kwargs)
