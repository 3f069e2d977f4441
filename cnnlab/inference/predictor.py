"""A trained model as a function from images to probabilities."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from PIL import Image

from cnnlab.data.arrays import as_pixels
from cnnlab.data.listing import File
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.errors import UserError
from cnnlab.inference.files import OnProblem, find_images, read_images, refuse
from cnnlab.inference.framing import Framing
from cnnlab.insight import Specimen
from cnnlab.models.calling import Variables
from cnnlab.training import allocator, devices, parallel
from cnnlab.training.config import Config, Dtype
from cnnlab.training.step import run_model, with_our_operations

Item = TypeVar("Item")

# For each device. A core does best with few enough images for its cache.
CPU_PIXELS, ACCELERATOR_PIXELS, MOST_IMAGES = 2**18, 2**23, 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(Specimen):
    """What `cnnlab.load` gives. Every function of `cnnlab.insight` and `cnnlab.views` takes it.

    Its methods take a file, a folder, a Pillow image, an array of one image or of several (0 to
    255, or floats from 0 to 1), or a list of those, at any size.
    """

    source: str  # the trial's folder, or where the weights are from
    preprocess: Preprocessing = field(repr=False)
    framing: Framing = field(repr=False)
    dtype: Dtype = "float32"
    # By the batch's shape and by the number of devices. `dataclasses.replace` starts them anew.
    _programs: dict[Any, parallel.Program] = field(default_factory=dict, init=False, repr=False)
    _placed: dict[int, Any] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, images: Any) -> np.ndarray:
        """(N, classes) probabilities."""
        pixels, count = self._each_image(images)
        return np.array(list(self._probabilities(pixels, count)))

    def predict_files(
        self, files: Sequence[File], on_problem: OnProblem = refuse
    ) -> Iterator[tuple[str, np.ndarray]]:
        """The path and the probabilities of each file that can be read, in constant memory."""
        paths = deque[str]()

        def pixels() -> Iterator[np.ndarray]:
            for path, image in read_images(files, self.framing, on_problem):
                paths.append(path)
                yield image

        return ((paths.popleft(), row) for row in self._probabilities(pixels(), len(files)))

    def pixels(self, images: Any) -> np.ndarray:
        """(N, H, W, C) uint8, scaled and cropped: what an exported model takes."""
        return np.stack(list(self._each_image(images)[0]))

    def images(self, images: Any) -> np.ndarray:
        """(N, *image_shape) floats from 0 to 1: what `insight` and `views` take."""
        return np.asarray(self.preprocess.to_floats(self.pixels(images)))

    def logits(self, variables: Variables, preprocess: Preprocessing, pixels: Array) -> Array:
        """Of uint8 `pixels`, computed as the trial's test set was. A pure function."""
        inputs = preprocess(preprocess.to_floats(pixels))
        return run_model(Config(self.model, dtype=self.dtype), variables, inputs).logits

    def _each_image(self, images: Any) -> tuple[Iterable[np.ndarray], int]:
        given = list(images) if isinstance(images, list | tuple) else [images]
        if not given:
            raise UserError("Give at least one image.")
        if all(isinstance(item, str | Path) for item in given):
            files = find_images(given)
            return (pixels for _, pixels in read_images(files, self.framing)), len(files)
        if len(given) > 1:
            each, counts = zip(*map(self._each_image, given), strict=True)
            return itertools.chain(*each), sum(counts)
        if isinstance(given[0], Image.Image):
            return [self.framing.of_image(given[0].copy())], 1
        array = np.asarray(given[0])
        is_one = array.ndim == 2 or array.shape[2:] in [(1,), (3,), (4,), self.framing.shape[2:]]
        if not is_one and array.ndim == 3 and len(array) == self.framing.shape[-1] > 1:
            raise UserError(
                f"An array in the shape {array.shape} looks like one image with its channels "
                "first. Put them last: image.transpose(1, 2, 0). Grey images can be (N, H, W, 1)."
            )
        batch = as_pixels("images", array[None] if is_one else array)[0][:]
        return map(self.framing.of_pixels, batch), len(batch)

    def _probabilities(self, pixels: Iterable[np.ndarray], at_most: int) -> Iterator[np.ndarray]:
        """The devices work on one batch while the host gathers the next."""
        shape = (len(devices.in_use()), self._images_per_device(at_most))
        batches = _batches(iter(pixels), shape)
        if (first := next(batches, None)) is None:
            return
        program, (variables, preprocess) = self._program(shape)
        program.compile(variables, preprocess, first[0])
        started = (
            (program(variables, preprocess, batch), count)
            for batch, count in itertools.chain([first], batches)
        )
        is_repeated = at_most > math.prod(shape)
        with allocator.memory_kept(program.host_bytes if is_repeated else 0) as tidy:
            for result, count in _one_ahead(started):
                yield from np.asarray(result).reshape(math.prod(shape), -1)[:count]
                tidy()

    def _images_per_device(self, count: int) -> int:
        """A power of two, so that few sizes are ever compiled."""
        room = CPU_PIXELS if jax.default_backend() == "cpu" else ACCELERATOR_PIXELS
        most = min(MOST_IMAGES, max(1, room // math.prod(self.image_shape[:2])))
        needed = math.ceil(count / len(devices.in_use()))
        return min(2 ** (needed - 1).bit_length(), 2 ** (most.bit_length() - 1))

    def _program(self, shape: tuple[int, int]) -> tuple[parallel.Program, Any]:
        if shape not in self._programs:
            logits = with_our_operations(self.model, self.logits)
            self._programs[shape] = parallel.Program(
                lambda *arguments: jax.nn.softmax(logits(*arguments)), updates_state=False
            )
        if shape[0] not in self._placed:
            self._placed[shape[0]] = parallel.replicate((self.variables, self.preprocess))
        return self._programs[shape], self._placed[shape[0]]


def _batches(
    pixels: Iterator[np.ndarray], shape: tuple[int, int]
) -> Iterator[tuple[np.ndarray, int]]:
    """Arrays of `shape` images, and how many of them are not just there to fill the last one."""
    while some := list(itertools.islice(pixels, math.prod(shape))):
        filled = np.stack(some + some[-1:] * (math.prod(shape) - len(some)))
        yield filled.reshape(*shape, *filled.shape[1:]), len(some)


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Each item, once the one after it has been made."""
    waiting = deque[Item]()
    for item in items:
        waiting.append(item)
        if len(waiting) > 1:
            yield waiting.popleft()
    yield from waiting
