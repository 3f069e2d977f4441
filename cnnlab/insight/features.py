"""What the first layer looks for, and what each layer makes of an image."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array
from numpy.typing import ArrayLike

from cnnlab.errors import UserError
from cnnlab.insight.specimen import Pipeline, Specimen
from cnnlab.layers import downsampling_sites


def first_filters(net: Specimen) -> np.ndarray:
    """(filters, height, width, channels) of the first layer that has any.

    A dense layer's are as large as the image. A locally connected layer gives its central ones.
    """
    weights = flatten_dict(net.variables["params"]) | flatten_dict(net.variables.get("fitted", {}))
    for layer in net.summary.layers:
        for path, leaf in weights.items():
            if ("/".join(path[:-1]) or "logits") != layer.name:
                continue
            kernel = np.asarray(leaf, np.float32)
            if kernel.ndim == 2 and len(kernel) == math.prod(net.image_shape):
                kernel = kernel.reshape(*net.image_shape, -1)
            elif kernel.ndim == 6:
                kernel = kernel[kernel.shape[0] // 2, kernel.shape[1] // 2]
            if kernel.ndim == 4:
                return np.moveaxis(kernel, -1, 0)
    raise UserError("This model has no convolution, and no dense layer that reads the image.")


def feature_maps(
    net: Specimen, images: ArrayLike, layers: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """(N, H, W, C) for each of `layers`: by default, the main ones from the input on."""
    names = [net.layer(name).name for name in layers or net.main_maps]

    def maps(run: Pipeline, images: Array) -> list[Array]:
        activations = run(images).activations
        return [activations[name].astype(np.float32) for name in names]

    return dict(zip(names, net.in_batches(maps, net.checked(images)), strict=True))


def downsampling_maps(net: Specimen, images: ArrayLike) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The (N, H, W, C) maps before and after each place where the resolution falls.

    Pooling by a function, such as `nn.max_pool`, has no name. A model without cnnlab's downsamplers
    gives the last layer at one size and the first at the next.
    """
    areas = {"input": math.prod(net.image_shape[:2])}
    areas |= {name: math.prod(layer.shape[:2]) for name, layer in net.maps.items()}
    # Halved at least, which the border that an unpadded convolution takes is not.
    steps = [(a, b) for a, b in itertools.pairwise(areas) if areas[b] <= areas[a] / 2]
    order = {name: place for place, name in enumerate(areas)}

    def maps(run: Pipeline, images: Array) -> dict[str, tuple[Array, Array]]:
        named = {"input": images, **run(images).activations}
        return downsampling_sites(named) or {f"{a} to {b}": (named[a], named[b]) for a, b in steps}

    found = net.in_batches(maps, net.checked(images))
    if not found:
        raise UserError("No layer of this model has smaller feature maps than the one before it.")
    names = sorted(found, key=lambda name: order.get(name.rpartition(" to ")[2], len(order)))
    return {name: found[name] for name in names}
