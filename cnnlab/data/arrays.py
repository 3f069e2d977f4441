"""Data sets from arrays. What could be read in two ways is an error."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cnnlab.data.assembly import SPLIT_WORDS, assemble
from cnnlab.data.dataset import Dataset, Split
from cnnlab.data.lazy_array import LazyArray, Rows, chunks, convert
from cnnlab.errors import UserError

CHANNEL_COUNTS = (1, 2, 3, 4)

ClassNames = Sequence[str] | np.ndarray | None


def from_arrays(
    x_train: ArrayLike,
    y_train: ArrayLike,
    x_test: ArrayLike | None = None,
    y_test: ArrayLike | None = None,
    class_names: ClassNames = None,
    name: str = "arrays",
    *,
    x_val: ArrayLike | None = None,
    y_val: ArrayLike | None = None,
) -> Dataset:
    """Images are (N, H, W) or (N, H, W, C), 0 to 255 or floats from 0 to 1.

    Labels are (N,) or (N, 1) class numbers from 0, or one-hot (N, classes). All is copied, but for
    a `numpy.memmap`.
    """
    given = {"x_train": x_train, "x_validation": x_val, "x_test": x_test}
    given |= {"y_train": y_train, "y_validation": y_val, "y_test": y_test}
    arrays = {key: _own_array(key, value) for key, value in given.items() if value is not None}
    return from_splits(arrays, class_names, name)


def from_splits(
    arrays: Mapping[str, Rows], class_names: ClassNames, name: str, notes: Sequence[str] = ()
) -> Dataset:
    """`arrays` has "x_SPLIT" and "y_SPLIT" for each split that there is."""
    splits, whites = dict[str, Split](), {}
    for split in SPLIT_WORDS:
        x, y = f"x_{split}", f"y_{split}"
        if (x in arrays) != (y in arrays):
            raise UserError(f"There is only one of {x} and {y}. Give both or neither.")
        if x not in arrays:
            continue
        (images, whites[split]), labels = as_pixels(x, arrays[x]), _labels(y, arrays[y])
        if len(images) != len(labels):
            raise UserError(f"{x} has {len(images)} images but {y} has {len(labels)} labels.")
        splits[split] = Split.of(images, labels)
        if images.shape[1:] != (expected := splits["train"].images.shape[1:]):
            shapes = f"{expected} and {images.shape[1:]}"
            raise UserError(f"The images of x_train and {x} differ in shape: {shapes}.")
        if whites[split] != whites["train"]:
            raise UserError(f"One of x_train and {x} runs from 0 to 1 and the other from 0 to 255.")
    return assemble(name, _class_names(splits, class_names), splits, notes)


def _own_array(key: str, value: ArrayLike) -> Rows:
    """Pixels that need no converting are copied, or the caller could change them unnoticed."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UserError(
            f"The items of {key} differ in shape. Images of mixed sizes can come from a folder."
        ) from error
    are_pixels = array.dtype == np.uint8 and array.ndim > 2 and array.size
    return convert(array, np.copy) if are_pixels and not isinstance(value, np.memmap) else array


def _class_names(splits: dict[str, Split], given: ClassNames) -> list[str]:
    if given is not None and np.ndim(given) != 1:
        raise UserError("class_names must be a list, with the name of class 0 first.")
    seen = np.unique(splits["train"].labels)
    if len(seen) < 2:
        raise UserError(f"y_train holds only class {seen[0]}; a classifier needs at least two.")
    count = len(given) if given is not None else int(seen[-1]) + 1
    for name, split in splits.items():
        if split.labels.max() >= count:
            raise UserError(
                f"y_{name} holds the label {split.labels.max()}, but there are {count} classes, "
                f"numbered 0 to {count - 1}."
            )
    if len(seen) < count:
        empty = np.setdiff1d(np.arange(len(seen) + 1), seen)[0]  # `count` may be huge
        raise UserError(f"y_train has no example of class {empty}. Number classes 0, 1, 2, ...")
    return [_as_text(name) for name in (range(count) if given is None else given)]


def _as_text(name: object) -> str:
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)


def as_pixels(key: str, images: Rows) -> tuple[Rows, int]:
    """(N, H, W, C) uint8, and the value that stood for white."""
    if len(images.shape) not in (3, 4) or not images.nbytes or images.dtype.kind not in "buif":
        raise UserError(
            f"{key} must hold numbers in the shape (N, height, width) or (N, height, width, "
            f"channels), not {images.dtype} in the shape {images.shape}."
        )
    if len(images.shape) == 3:
        images = _with_channel_axis(images)
    elif _looks_channels_first(*images.shape[1:]):
        raise UserError(
            f"{key} has the shape {images.shape}, which looks like channels first. "
            f"Put them last: {key}.transpose(0, 2, 3, 1)."
        )
    if images.dtype == np.uint8:
        return images, 255
    ranges = [(chunk.min((1, 2, 3)), chunk.max((1, 2, 3))) for chunk in chunks(images)]
    extremes = np.concatenate(ranges, axis=1, dtype=float)
    if not (finite := np.isfinite(extremes).all(0)).all():
        raise UserError(f"{key} has a NaN or infinite pixel in image {np.argmin(finite)}.")
    low, high = extremes.min().round(3), extremes.max().round(3)  # resizing overshoots a little
    if low < 0 or high > 255 or (images.dtype.kind == "f" and 1 < high < 16):
        raise UserError(
            f"{key} runs from {low:.4g} to {high:.4g}. Give raw pixels, from 0 to 255 or from "
            "0 to 1: cnnlab standardizes them itself."
        )
    white = 1 if images.dtype.kind in "bf" and high <= 1 else 255
    scale = np.float32(255 / white)
    return convert(images, lambda chunk: np.rint(chunk * scale).astype(np.uint8)), white


def _looks_channels_first(first: int, middle: int, last: int) -> bool:
    """A few planes, or any number of square ones, such as a satellite's 13 bands."""
    return last not in CHANNEL_COUNTS and (first in CHANNEL_COUNTS or first != middle == last)


def _with_channel_axis(images: Rows) -> Rows:
    if isinstance(images, np.ndarray):
        return images[..., None]
    return LazyArray((*images.shape, 1), images.dtype, lambda rows: images[rows][..., None])


def _labels(key: str, given: Rows) -> np.ndarray:
    if given.dtype.kind not in "buif" or len(given.shape) not in (1, 2):
        raise UserError(
            f"{key} must hold class numbers, or one-hot rows, not {given.dtype} in the shape "
            f"{given.shape}. Names go in `class_names`."
        )

    def place_of_the_one(rows: np.ndarray) -> np.ndarray:
        if not (np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all()):
            raise UserError(f"{key} has the shape {given.shape}, but its rows are not one-hot.")
        return rows.argmax(1)

    if len(given.shape) == 2 and given.shape[1] > 1:
        given = convert(given, place_of_the_one)
    labels = given[:].reshape(-1).astype(np.float64)
    valid = (labels >= 0) & (labels < 2**31) & (labels == np.floor(labels))
    if not valid.all():
        first = int(np.argmin(valid))
        raise UserError(f"{key}[{first}] is {labels[first]:g}; labels are whole numbers from 0.")
    return labels.astype(np.int32)
