"""A model with its weights, ready to be looked into."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from cnnlab import ops
from cnnlab.errors import UserError, look_up
from cnnlab.insight.summary import Layer, Summary, summarize
from cnnlab.models.calling import Outputs, Variables, forward

Result = TypeVar("Result")
Target = int | str | Sequence[int | str] | np.ndarray | None  # classes, by number or by name

PIXELS_PER_BATCH = 2**19
SLACK = 0.1  # resizing overshoots a little
ENOUGH_LAYERS = 3  # fewer at one depth are only wrappers around the real ones


class Pipeline(NamedTuple):
    """From images to a model's outputs, within a compiled function."""

    model: nn.Module
    variables: Variables
    preprocess: Callable[[Array], Array]

    def __call__(self, images: Array) -> Outputs:
        return forward(self.model, self.variables, self.preprocess(images))


@dataclass(frozen=True, eq=False)
class Specimen:
    """Images are (N, *image_shape) floats from 0 to 1, which `preprocess` readies for `model`."""

    model: nn.Module = field(repr=False)
    variables: Variables = field(repr=False)
    image_shape: tuple[int, ...]
    preprocess: Callable[[Array], Array] = field(default=lambda images: images, repr=False)
    class_names: tuple[str, ...] = field(default=(), repr=False)
    _compiled: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.model, self.image_shape)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names, or else the numbers as text."""
        return self.class_names or tuple(map(str, range(self.summary.layers[-1].shape[-1])))

    @cached_property
    def maps(self) -> dict[str, Layer]:
        """The layers that put out feature maps, in the order in which they finish."""
        image = jax.ShapeDtypeStruct((1, *self.image_shape), np.float32)
        shapes = jax.eval_shape(self.compiled(lambda run, x: run(x).activations), image)
        return {
            layer.name: layer
            for layer in self.summary.layers
            if len(layer.shape) == 3 and layer.shape[:2] != (1, 1)
            if getattr(shapes.get(layer.name), "shape", None) == (1, *layer.shape)
        }

    @cached_property
    def main_layers(self) -> list[Layer]:
        """From the input to the logits: whole blocks, without their parts and without dropout."""
        *layers, _ = self.summary.layers
        # A block follows its parts.
        blocks = {after.name for before, after in pairwise(layers) if before.depth > after.depth}
        chosen: list[Layer] = []
        for depth in range(1, max((layer.depth for layer in layers), default=0) + 1):
            chosen = [
                layer
                for layer in layers
                if layer.depth == depth or (layer.depth < depth and layer.name not in blocks)
                if not layer.kind.endswith("Dropout")
            ]
            if len(chosen) >= ENOUGH_LAYERS:
                break
        return chosen

    @property
    def main_maps(self) -> list[str]:
        names = [layer.name for layer in self.main_layers if layer.name in self.maps]
        if not names and not self.maps:
            raise UserError("None of this model's layers puts out feature maps.")
        return names or list(self.maps)

    def layer(self, name: str) -> Layer:
        return look_up("layer with feature maps", name, self.maps)

    def compiled(
        self, function: Callable[..., Result], stock: bool = True
    ) -> Callable[..., Result]:
        """`function(pipeline, ...)` under `jit`, with the first argument filled in.

        The stock operations compile sooner, and their gradients are zero outside a receptive field.
        """

        def traced(arrays: tuple[Any, Any], *arguments: Any) -> Result:
            with ops.stock(stock or ops.stock.value):
                return function(Pipeline(self.model, *arrays), *arguments)

        return partial(jax.jit(traced), self._arrays)

    def in_batches(
        self, function: Callable[..., Any], *arrays: np.ndarray, key: Hashable = None
    ) -> Any:
        """`function(pipeline, ...)` of a few rows of `arrays` at a time, joined.

        Calls with one `key` must mean one function, which is then compiled once.
        """
        run, count = self.compiled(function), len(arrays[0])
        run = run if key is None else self._compiled.setdefault(key, run)
        most = max(1, PIXELS_PER_BATCH // (self.image_shape[0] * self.image_shape[1]))
        batches = math.ceil(count / most)
        size = math.ceil(count / batches)
        rows = np.resize(np.arange(count), (batches, size))  # one shape for all
        parts = [jax.device_get(run(*(array[some] for array in arrays))) for some in rows]
        return jax.tree.map(lambda *results: np.concatenate(results)[:count], *parts)

    def checked(self, images: ArrayLike) -> np.ndarray:
        """As float32. One image counts as a batch of one."""
        array = np.asarray(images)
        array = array[None] if array.shape == self.image_shape else array
        fits = array.shape[1:] == self.image_shape and len(array) and array.dtype.kind == "f"
        if not fits or not -SLACK <= array.min() <= array.max() <= 1 + SLACK:
            found = f"in the shape {array.shape}"
            found = f"from {array.min():.3g} to {array.max():.3g}" if fits else found
            raise UserError(
                f"The images must be floats from 0 to 1 in the shape (N, "
                f"{', '.join(map(str, self.image_shape))}), not {array.dtype} {found}. "
                "A loaded model's `images()` makes those of files and pixels."
            )
        return array.astype(np.float32, copy=False)

    def probabilities(self, images: ArrayLike) -> np.ndarray:
        """(N, classes), computed in float32."""
        batch = self.checked(images)
        return self.in_batches(lambda run, x: nn.softmax(run(x).logits), batch, key="probabilities")

    def class_numbers(self, target: Target, count: int) -> np.ndarray:
        """(count,), from one class for all images or one for each. -1 stands for the likeliest."""
        if target is None:
            return np.full(count, -1)
        given: Any = [target] * count if np.ndim(target) == 0 else target
        by_name = {name: number for number, name in enumerate(self.classes)}
        numbers = [look_up("class", c, by_name) if isinstance(c, str) else c for c in given]
        if len(numbers) != count or not set(numbers) <= set(range(len(self.classes))):
            raise UserError(
                f"The target must be a class from 0 to {len(self.classes) - 1} or its name, or "
                f"one for each of the {count} images, not {target!r}."
            )
        return np.array(numbers, int)

    @cached_property
    def _arrays(self) -> tuple[Any, Any]:
        """Arguments rather than constants, which a whitening matrix is too large to be."""
        is_function = jax.tree_util.all_leaves([self.preprocess])
        preprocess = jax.tree_util.Partial(self.preprocess) if is_function else self.preprocess
        return jax.device_put((self.variables, preprocess))
