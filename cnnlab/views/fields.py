"""What single units can see, and what they look for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cnnlab import insight
from cnnlab.insight import ReceptiveField, Specimen
from cnnlab.insight.effective_field import centre, last_at_each_size
from cnnlab.insight.units import field_of
from cnnlab.phrases import by
from cnnlab.views.colours import OUTLIERS, as_seen, lit
from cnnlab.views.maps import liveliest
from cnnlab.views.sheet import Cell, Picture, Row, evenly, sheet

MOST_FIELDS = 6
UNITS, PATCHES = 6, 6
BEYOND_THE_IMAGE = (0.82, 0.89, 0.96)  # a pale blue, which no grey image has


def receptive_fields(
    net: Specimen, images: ArrayLike, layers: Sequence[str] | None = None
) -> Picture:
    """On the first image, a central unit's theoretical field, and its effective one over all."""
    batch, layers = net.checked(images), layers or evenly(last_at_each_size(net), MOST_FIELDS)
    cells = []
    for name, effective in insight.effective_fields(net, batch, layers).items():
        field = net.layer(name).receptive_field
        theory = by([axis.size for axis in field]) if field else "unknown"
        theory += " + global" * any(axis.is_global for axis in field or ())
        caption = f"in theory {theory}\nin effect {by(_extent(effective))}"
        box = field.box(*centre(net, name)) if field else None
        cells.append(Cell(lit(batch[0], effective, OUTLIERS), caption, box))
    return sheet([Row("", cells)], layers, largest=2.3)


def units(
    net: Specimen,
    images: ArrayLike,
    layer: str | None = None,
    channels: Sequence[int] | None = None,
) -> Picture:
    """For some channels of a layer, the optimized input and the patches that excite it most.

    By default: the deepest layer that sees at most half of the image's side, and its liveliest.
    """
    batch, layer = net.checked(images), layer or _middle_layer(net)
    field = field_of(net, layer)
    if channels is None:
        channels = liveliest(insight.feature_maps(net, batch[:8], [layer])[layer], UNITS)
    found = insight.top_patches(net, batch, layer, channels, PATCHES)
    made = insight.optimized_inputs(net, layer, channels)
    rows = []
    for channel, optimized, patches in zip(channels, made, found, strict=True):
        cells = [Cell(_seen_from(centre(net, layer), field, optimized))]
        cells += [
            Cell(_seen_from(patch.position, field, batch[patch.image]), f"{patch.activation:.3g}")
            for patch in patches
        ]
        rows.append(Row(f"{layer}\nchannel {channel}", cells))
    return sheet(rows, ["optimized", "best patches"], largest=1.2)


def _seen_from(position: tuple[int, int], field: ReceptiveField, image: np.ndarray) -> np.ndarray:
    """A field that overhangs the image is filled up, so that its unit stays in the middle."""
    patch, overhangs = as_seen(image[field.box(*position)]), []
    for place, axis, length in zip(position, field, patch.shape, strict=False):
        missing = axis.size - length if axis.size <= axis.pixels else 0
        overhangs.append((missing, 0) if axis.span(place)[0] == 0 else (0, missing))
    return np.pad(patch - BEYOND_THE_IMAGE, [*overhangs, (0, 0)]) + BEYOND_THE_IMAGE


def _middle_layer(net: Specimen) -> str:
    """Not a pool, whose units only repeat those before it."""
    learned = [layer.name for layer in net.summary.layers if layer.params]
    fitting = [
        name
        for name in net.main_maps
        if any(f"{part}/".startswith(f"{name}/") for part in learned)
        if (field := net.layer(name).receptive_field) and field.rows.size <= field.rows.pixels / 2
    ]
    return fitting[-1] if fitting else net.main_maps[0]


def _extent(effective: np.ndarray) -> list[int]:
    """The rows, and the columns, that hold the middle 90% of the gradient."""
    if not effective.any():
        return [0, 0]
    shares = (np.cumsum(effective.sum(axis)) / effective.sum() for axis in (1, 0))
    return [int(np.ptp(np.searchsorted(share, [0.05, 0.95]))) + 1 for share in shares]
