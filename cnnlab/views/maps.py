"""Filters, and one image's feature maps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cnnlab import insight
from cnnlab.insight import Specimen
from cnnlab.phrases import by
from cnnlab.views.colours import around_grey, heat
from cnnlab.views.sheet import Cell, Picture, Row, evenly, sheet

FILTERS_PER_ROW, MOST_FILTERS = 16, 96
MAPS_PER_ROW, MOST_ROWS = 8, 12


def filters(net: Specimen) -> Picture:
    """The first layer's, the largest first, each on its own scale."""
    kernels = insight.first_filters(net)
    order = np.argsort(-np.square(kernels).sum((1, 2, 3)))[:MOST_FILTERS]
    cells = [Cell(around_grey(kernel)) for kernel in kernels[order]]
    starts = range(0, len(cells), FILTERS_PER_ROW)
    return sheet([Row("", cells[start : start + FILTERS_PER_ROW]) for start in starts], largest=0.9)


def feature_maps(net: Specimen, images: ArrayLike, layers: Sequence[str] | None = None) -> Picture:
    """For the first image, each layer's liveliest channels."""
    layers = layers or evenly(net.main_maps, MOST_ROWS)
    rows = [
        Row(f"{name}\n{by(maps.shape)}", _cells(maps, liveliest(maps, MAPS_PER_ROW)))
        for name, [maps] in insight.feature_maps(net, net.checked(images)[:1], layers).items()
    ]
    return sheet(rows, largest=1.2)


def downsampling(net: Specimen, images: ArrayLike) -> Picture:
    """For the first image, a few channels before and after each downsampling."""
    sites, count = insight.downsampling_maps(net, net.checked(images)[:1]), MAPS_PER_ROW // 2
    rows = []
    for name in evenly(list(sites), MOST_ROWS):
        [before], [after] = sites[name]
        shown = liveliest(before, count)
        # A pool keeps its channels, but a strided convolution makes new ones.
        later = shown if after.shape[-1] == before.shape[-1] else liveliest(after, count)
        gap = [None] * (count - len(shown))
        cells = [*_cells(before, shown), *gap, None, *_cells(after, later)]
        rows.append(Row(f"{name}\n{by(before.shape)}\nto {by(after.shape)}", cells))
    return sheet(rows, ["before", *[""] * count, "after"], largest=1.2)


def liveliest(maps: np.ndarray, count: int) -> list[int]:
    """The channels of (..., C) maps that vary most."""
    spread = maps.reshape(-1, maps.shape[-1]).astype(np.float32).std(0)
    return np.argsort(-spread, kind="stable")[:count].tolist()


def _cells(maps: np.ndarray, channels: Sequence[int]) -> list[Cell]:
    return [Cell(heat(maps[..., channel].astype(np.float32)), str(channel)) for channel in channels]
