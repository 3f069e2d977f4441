"""The effective receptive field: how much each pixel matters to a unit (Luo et al., 2016)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from cnnlab.insight.specimen import Pipeline, Specimen
from cnnlab.models import forward


def effective_fields(
    net: Specimen, images: ArrayLike, layers: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """For each layer, (H, W): the absolute gradient of the sum of its central position's channels.

    It is taken at the model's input, and averaged over the images and the colours. The theoretical
    field is `net.layer(name).receptive_field.box(*centre(net, name))`.
    """
    centres = {name: centre(net, name) for name in layers or last_at_each_size(net)}

    def fields(run: Pipeline, images: Array, chosen: Array) -> Array:
        def units(inputs: Array) -> Array:
            maps = forward(run.model, run.variables, inputs).activations
            sums = [maps[name][:, row, column].sum(-1) for name, (row, column) in centres.items()]
            return (jnp.stack(sums, -1) * chosen).sum()

        return jnp.abs(jax.grad(units)(run.preprocess(images))).mean(-1)

    # A copy of each image for each layer, so that one backward pass is compiled for them all.
    batch = net.checked(images)
    chosen = np.tile(np.eye(len(centres), dtype=np.float32), (len(batch), 1))
    each = net.in_batches(fields, batch.repeat(len(centres), 0), chosen)
    return dict(zip(centres, each.reshape(len(batch), -1, *each.shape[1:]).mean(0), strict=True))


def centre(net: Specimen, layer: str) -> tuple[int, int]:
    rows, columns, _ = net.layer(layer).shape
    return rows // 2, columns // 2


def last_at_each_size(net: Specimen) -> list[str]:
    return list({net.layer(name).shape[:2]: name for name in net.main_maps}.values())
