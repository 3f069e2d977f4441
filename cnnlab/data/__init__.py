"""Sources of labelled images, the one type that they all give, preprocessing and augmentation."""

import importlib
from typing import TYPE_CHECKING, Any

from cnnlab.data.arrays import from_arrays
from cnnlab.data.dataset import Dataset, Split
from cnnlab.data.sources import load

if TYPE_CHECKING:
    from cnnlab.data.transforms import (
        AlternatingFlip,
        ColourJitter,
        CutMix,
        Cutout,
        Flip,
        Mixup,
        ResizedCrop,
        Shift,
        six_views,
    )

__all__ = ["Dataset", "Split", "from_arrays", "load"]
__all__ += ["AlternatingFlip", "ColourJitter", "CutMix", "Cutout", "Flip", "Mixup", "ResizedCrop"]
__all__ += ["Shift", "six_views"]


def __getattr__(name: str) -> Any:
    """The transforms are imported on first use, so that processes that decode start without JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'cnnlab.data' has no attribute {name!r}")
    return getattr(importlib.import_module("cnnlab.data.transforms"), name)
