"""Images to look into a model with: the user's, or else some that are at hand."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cnnlab.data.listing import File
from cnnlab.errors import UserError
from cnnlab.files import read_arrays
from cnnlab.inference.files import OnProblem, read_images
from cnnlab.inference.predictor import Predictor
from cnnlab.study.stored_model import EXAMPLES_FILE

MOST_PIXELS, MOST_IMAGES = 2**22, 1024


class Examples(NamedTuple):
    images: np.ndarray  # as `insight` and `views` take them
    names: list[str]


def spread(net: Predictor, files: Sequence[File], first: int) -> list[File]:
    """As many as a page has time for: the `first` few, and others from all over the list."""
    room = max(first, _room(net))
    if len(files) <= room:
        return list(files)
    others = np.linspace(first, len(files) - 1, room - first, dtype=int)
    return [files[place] for place in (*range(first), *others)]


def from_files(net: Predictor, files: Sequence[File], on_problem: OnProblem) -> Examples:
    if not (read := list(read_images(files, net.framing, on_problem))):
        raise UserError("None of the images could be read.")
    paths, pixels = zip(*read, strict=True)
    images = net.preprocess.to_floats(np.stack(pixels))
    return Examples(np.asarray(images), [Path(path).name for path in paths])


def from_trial(net: Predictor) -> Examples:
    """The test images that it keeps: one of each class first, as a test set is often sorted."""
    if not (path := Path(net.source, EXAMPLES_FILE)).is_file():
        raise UserError(f"{net.source} has no {EXAMPLES_FILE}. Name an image.")
    stored = read_arrays(path)
    labels = stored["labels"]
    earlier = [np.sum(labels[:place] == label) for place, label in enumerate(labels)]
    order = np.argsort(earlier, kind="stable")[: _room(net)]
    names = [f"a test image ({net.class_names[label]})" for label in labels[order]]
    return Examples(net.images(stored["images"][order]), names)


def photograph(net: Predictor) -> Examples:
    """The U.S. Navy's portrait of Grace Hopper, which comes with matplotlib."""
    from matplotlib.cbook import get_sample_data

    path = get_sample_data("grace_hopper.jpg", asfileobj=False)
    return Examples(net.images(path), ["Grace Hopper"])


def _room(net: Predictor) -> int:
    return min(MOST_IMAGES, max(1, MOST_PIXELS // math.prod(net.image_shape[:2])))
