"""The built-in changes to images, which are floats from 0 to 1.

An augmentation takes a key and one (H, W, C) image; a test transform takes a batch.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from cnnlab.fields import check_fields, require
from cnnlab.ops import hsv_to_rgb, rgb_to_grey, rgb_to_hsv


@dataclass(frozen=True)
class Flip:
    """Mirror half of the images, left to right."""

    def __call__(self, key: Array, image: Array) -> Array:
        return jnp.where(jax.random.bernoulli(key), image[:, ::-1], image)


@dataclass(frozen=True)
class AlternatingFlip:
    """Mirror each image in every second epoch, so that two epochs show it both ways (Jordan, 2024).

    Half of the images begin mirrored.
    """

    def __call__(self, key: Array, image: Array, epoch: Array, example: Array) -> Array:
        at_first = jax.random.bernoulli(jax.random.fold_in(jax.random.key(0), example))
        return jnp.where(at_first ^ (epoch % 2 == 1), image[:, ::-1], image)


@dataclass(frozen=True)
class Shift:
    """Move by up to `pixels` each way (an eighth of the side by default), mirroring the border."""

    pixels: int | None = None

    def __post_init__(self) -> None:
        _check(self, 0, math.inf, "pixels")

    def __call__(self, key: Array, image: Array) -> Array:
        reach = max(1, min(image.shape[:2]) // 8) if self.pixels is None else self.pixels
        padded = jnp.pad(image, ((reach, reach), (reach, reach), (0, 0)), mode="reflect")
        top, left = jax.random.randint(key, (2,), 0, 2 * reach + 1)
        return lax.dynamic_slice(padded, (top, left, 0), image.shape)


@dataclass(frozen=True)
class ResizedCrop:
    """Enlarge a part that has at least `min_area` of the image and is stretched by up to
    `max_stretch` (Szegedy et al., 2015).
    """

    min_area: float = 0.35
    max_stretch: float = 4 / 3

    def __post_init__(self) -> None:
        _check(self, 0.001, 1, "min_area")
        _check(self, 1, 10, "max_stretch")

    def __call__(self, key: Array, image: Array) -> Array:
        draws = jax.random.uniform(key, (4,))
        area = self.min_area + (1 - self.min_area) * draws[0]
        stretch = jnp.clip(self.max_stretch ** (2 * draws[1] - 1), area, 1 / area)  # so it fits
        sides = jnp.sqrt(area * jnp.array([1 / stretch, stretch]))  # as shares of the image's
        corner = draws[2:] * (1 - sides) * jnp.array(image.shape[:2])
        return jax.image.scale_and_translate(
            image, image.shape, (0, 1), 1 / sides, -corner / sides, "linear"
        )


@dataclass(frozen=True)
class ColourJitter:
    """Scale brightness, contrast and saturation by up to those shares either way, and turn the hue
    by up to that share of the circle. The last two need three channels.
    """

    brightness: float = 0.3
    contrast: float = 0.3
    saturation: float = 0.3
    hue: float = 0.05

    def __post_init__(self) -> None:
        _check(self, 0, 1, "brightness", "contrast", "saturation")
        _check(self, 0, 0.5, "hue")

    def __call__(self, key: Array, image: Array) -> Array:
        limits = jnp.array([self.brightness, self.contrast, self.saturation, self.hue])
        brightness, contrast, saturation, hue = limits * jax.random.uniform(key, (4,), minval=-1)
        is_colour = image.shape[-1] == 3

        def push(image: Array, away_from: Array | float, change: Array) -> Array:
            return jnp.clip(image + change * (image - away_from), 0, 1)

        image = push(image, 0.0, brightness)
        image = push(image, (rgb_to_grey(image) if is_colour else image).mean(), contrast)
        if is_colour:
            image = push(image, rgb_to_grey(image), saturation)
        if is_colour and self.hue:
            image = hsv_to_rgb(rgb_to_hsv(image) + jnp.array([1, 0, 0]) * hue)
        return image


@dataclass(frozen=True)
class Cutout:
    """Fill a box, `side` of the image each way, with the mean colour (DeVries and Taylor, 2017)."""

    side: float = 0.5

    def __post_init__(self) -> None:
        _check(self, 0, 1, "side")

    def __call__(self, key: Array, image: Array) -> Array:
        return jnp.where(_box(key, image, self.side), image.mean((0, 1)), image)


@dataclass(frozen=True)
class Mixup:
    """Blend with another image, by a share from Beta(`alpha`, `alpha`) (Zhang et al., 2018)."""

    alpha: float = 0.2

    def __post_init__(self) -> None:
        _check(self, 0.001, 1000, "alpha")

    def __call__(self, key: Array, image: Array, other: Array) -> tuple[Array, Array]:
        share = jax.random.beta(key, self.alpha, self.alpha)
        return image + share * (other - image), share


@dataclass(frozen=True)
class CutMix:
    """Paste in a box of another image, its area from Beta(`alpha`, `alpha`) (Yun et al., 2019)."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        _check(self, 0.001, 1000, "alpha")

    def __call__(self, key: Array, image: Array, other: Array) -> tuple[Array, Array]:
        area_key, place_key = jax.random.split(key)
        box = _box(place_key, image, jnp.sqrt(jax.random.beta(area_key, self.alpha, self.alpha)))
        return jnp.where(box, other, image), box.mean()


def six_views(images: Array) -> list[tuple[Array, float]]:
    """A test transform: (N, H, W, C) images as they are and moved a pixel each way along the
    diagonal, each also mirrored. The two unmoved views have half of the weight (Jordan, 2024).
    """
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="reflect")
    moved = [(images, 2.0), (padded[:, :-2, :-2], 1.0), (padded[:, 2:, 2:], 1.0)]
    return moved + [(view[:, :, ::-1], weight) for view, weight in moved]


def _box(key: Array, image: Array, side: Array | float) -> Array:
    """An (H, W, 1) mask. Its centre is anywhere, so the border may cut it short."""
    rows, columns = (
        jnp.abs((jnp.arange(size) + 0.5) / size - centre) < side / 2
        for size, centre in zip(image.shape[:2], jax.random.uniform(key, (2,)), strict=True)
    )
    return rows[:, None, None] & columns[:, None]


def _check(transform: object, low: float, high: float, *names: str) -> None:
    prefix = f"{type(transform).__name__}'s "
    check_fields(transform, prefix)
    for name in names:
        require(transform, name, f"from {low} to {high}", lambda x: low <= x <= high, prefix)
