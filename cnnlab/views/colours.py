"""Arrays as (H, W, 3) colours from 0 to 1."""

import matplotlib
import numpy as np
from PIL import Image

OUTLIERS = 99.7  # the percentile at which a gradient's scale ends


def as_seen(image: np.ndarray) -> np.ndarray:
    """Any number of channels but three is shown as their mean."""
    return image if image.shape[-1] == 3 else image.mean(-1, keepdims=True).repeat(3, -1)


def around_grey(values: np.ndarray, percentile: float = 100) -> np.ndarray:
    """Signed (H, W, C) values, with zero as mid grey."""
    return as_seen(0.5 + 0.5 * _over(values, np.percentile(abs(values), percentile)))


def heat(values: np.ndarray, colours: str = "viridis") -> np.ndarray:
    """(H, W) values, from their least to their most."""
    values = values - values.min()
    return matplotlib.colormaps[colours](_over(values, values.max()))[..., :3]


def lit(image: np.ndarray, values: np.ndarray, percentile: float = 100) -> np.ndarray:
    """Positive (h, w) `values`, enlarged and laid over a dimmed `image`."""
    values = np.asarray(
        Image.fromarray(values.astype(np.float32)).resize(
            image.shape[1::-1], Image.Resampling.BILINEAR
        )
    )
    share = _over(values, np.percentile(values[values > 0], percentile) if values.any() else 0)
    glow = matplotlib.colormaps["inferno"](share)[..., :3]
    return 0.4 * as_seen(image).mean(-1, keepdims=True) + 0.7 * glow


def _over(values: np.ndarray, largest: float | np.floating) -> np.ndarray:
    return (values / (largest or 1)).clip(-1, 1)
