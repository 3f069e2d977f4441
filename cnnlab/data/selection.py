"""Choosing and sizing the examples of a trial. No choice here depends on the trial's seed."""

from functools import partial

import numpy as np
from PIL import Image

from cnnlab.data.assembly import require_every_class
from cnnlab.data.dataset import Dataset, Split
from cnnlab.data.decoding import resize_and_crop
from cnnlab.data.lazy_array import convert
from cnnlab.data.splitting import hold_out, subset
from cnnlab.errors import UserError

SEARCH_FRACTION = 0.1


def select(
    dataset: Dataset,
    train_examples: int | None = None,
    validation_fraction: float = 0.0,
    image_size: int | None = None,
    colour: bool = False,
) -> Dataset:
    """Set validation images aside, keep `train_examples` of the rest, and resize every split.

    `colour` repeats a grey image in three channels. That and enlarging are left to the device.
    """
    if validation_fraction and dataset.validation is not None:
        dataset = dataset.changed("The data's own validation split replaces validation_fraction.")
    elif validation_fraction:
        validation, train = hold_out(dataset.train, validation_fraction)
        require_every_class(train, dataset.class_names)
        dataset = dataset.changed(train=train, validation=validation)
    if train_examples is not None and train_examples != len(dataset.train):
        fewest, most = len(dataset.class_names), len(dataset.train)
        if not fewest <= train_examples <= most:
            raise UserError(
                f"train_examples is {train_examples:,}, but it must be from {fewest} (one per "
                f"class) to {most:,} (all that there are)."
            )
        dataset = dataset.changed(train=subset(dataset.train, train_examples))

    height, width, channels = dataset.image_shape
    if image_size is not None:
        height = width = image_size
        dataset = _square(dataset, min(image_size, *dataset.stored_shape[:2]))
    shape = (height, width, 3 if colour and channels == 1 else channels)
    return dataset if shape == dataset.image_shape else dataset.changed(enlarged_shape=shape)


def for_search(dataset: Dataset) -> Dataset:
    """With validation images in place of the test split, which must choose nothing."""
    if dataset.validation is None:
        dataset = select(dataset, validation_fraction=SEARCH_FRACTION)
    return dataset.changed(test=dataset.validation, validation=None)


def _square(dataset: Dataset, side: int) -> Dataset:
    if dataset.stored_shape[:2] == (side, side):
        return dataset
    splits = {
        name: Split.of(convert(split.images, partial(_resize, side=side)), split.labels)
        for name, split in dataset.splits.items()
    }
    return dataset.changed(enlarged_shape=None, **splits)


def _resize(images: np.ndarray, side: int) -> np.ndarray:
    """A plane at a time, since Pillow would take a fourth channel for transparency."""
    count, *_, channels = images.shape
    resized = np.empty((count, side, side, channels), np.uint8)
    for index, channel in np.ndindex(count, channels):
        plane = Image.fromarray(images[index, :, :, channel])
        resized[index, :, :, channel] = np.asarray(resize_and_crop(plane, side, side))
    return resized
