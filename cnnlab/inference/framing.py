"""Bringing any image to the size that a model was evaluated at. This needs no JAX."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from cnnlab.data.decoding import as_it_looks, decode, open_image, resize_and_crop
from cnnlab.errors import UserError, look_up

FILTERS = {kind.name.lower(): kind for kind in Image.Resampling}


class Framing(NamedTuple):
    """To uint8 pixels in `shape`. Without a `crop_fraction`, as a trial's data was brought there.

    With one, as timm does: the shorter side is scaled to the size over that fraction, and the
    centre is cut out.
    """

    shape: tuple[int, ...]
    crop_fraction: float | None = None
    interpolation: str = "bilinear"

    def of_file(self, content: bytes) -> np.ndarray:
        if self.crop_fraction is None:
            return decode(content, (*self.shape[:2], self._visible_channels))
        with open_image(content) as image:
            return self.of_image(image)

    def of_image(self, image: Image.Image) -> np.ndarray:
        return self._resized(as_it_looks(image, self._visible_channels)).reshape(self.shape)

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """From (H, W, C) uint8."""
        if pixels.shape == self.shape and self.crop_fraction is None:
            return pixels
        if pixels.shape[-1] == self.shape[-1]:  # in planes, as a fourth need not be transparency
            planes = map(Image.fromarray, np.moveaxis(pixels, -1, 0))
            return np.stack([self._resized(plane) for plane in planes], -1)
        if pixels.shape[-1] not in (1, 3, 4):
            raise UserError(f"The model takes {self.shape[-1]} channels, not {pixels.shape[-1]}.")
        return self.of_image(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))

    @property
    def _visible_channels(self) -> int:
        if self.shape[-1] not in (1, 3):
            raise UserError(
                f"the model takes arrays of {self.shape[-1]} channels, and a picture has 1 or 3"
            )
        return self.shape[-1]

    def _resized(self, image: Image.Image) -> np.ndarray:
        height, width, _ = self.shape
        if self.crop_fraction is None:
            return np.asarray(resize_and_crop(image, height, width))
        shorter = max(height, math.floor(height / self.crop_fraction))
        scaled = np.array(image.size) * shorter // min(image.size)
        corner = np.round((scaled - height) / 2)
        # Only the part that is kept is scaled, so that a long strip takes no more memory.
        left, top, right, bottom = np.ravel(
            [corner, corner + height] * np.array(image.size) / scaled
        )
        kind = look_up("interpolation", self.interpolation, FILTERS)
        return np.asarray(image.resize((width, height), kind, (left, top, right, bottom)))
