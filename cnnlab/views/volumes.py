"""The architecture as a row of volumes."""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from cnnlab.insight import Specimen
from cnnlab.pages.figures import styled
from cnnlab.phrases import by
from cnnlab.terminal import printable
from cnnlab.views.sheet import MUTED, WIDTH, Picture

# The front, the top and the side of each kind of volume.
INPUT = ("#b9c0c8", "#dfe3e7", "#9aa2ab")
MAPS = ("#6fa8dc", "#b4d3ee", "#4a86bd")
VECTOR = ("#f0a860", "#f8d4ae", "#d4883c")
SLANT, SPACE = 0.35, 0.22  # as shares of the input's height


def architecture(net: Specimen) -> Picture:
    """Height and depth grow with a map's sides, and length with its channels, by square roots."""
    volumes = [("input", net.image_shape)]
    for shape, layers in itertools.groupby(net.main_layers, lambda layer: layer.shape):
        first, *others = (layer.name for layer in layers)
        volumes.append((f"{first}\nto {others[-1]}" if others else first, shape))
    if volumes[-1][1] != (logits := net.summary.layers[-1]).shape:
        volumes.append((logits.name, logits.shape))
    most_channels = max(64, *(shape[-1] for _, shape in volumes if len(shape) == 3))
    longest = max((math.prod(shape) for _, shape in volumes if len(shape) != 3), default=1)

    with styled():
        figure = Picture((WIDTH, 3.2))
        axes, left = figure.add_subplot(), 0.0
        tilt = {"rotation": 45, "rotation_mode": "anchor"} if len(volumes) > 9 else {}
        for place, (name, shape) in enumerate(volumes):
            if len(shape) == 3:
                height, depth = np.sqrt(np.array(shape[:2]) / max(net.image_shape[:2]))
                length = 0.6 * math.sqrt(shape[2] / most_channels)
                colours = MAPS if place else INPUT
            else:
                height, depth = math.sqrt(math.prod(shape) / longest), 0.08
                length, colours = 0.05, VECTOR
            width = max(length + SLANT * depth, 0.3)
            start = left + (width - length - SLANT * depth) / 2
            _draw_volume(axes, start, (length, height, SLANT * depth), colours)
            middle, top = left + width / 2, (height + SLANT * depth) / 2 + 0.04
            axes.text(middle, top, by(shape), tilt, ha="left" if tilt else "center", size=8)
            label = "\n".join(map(printable, name.split("\n")))
            style = {"ha": "right" if tilt else "center", "va": "top", "color": MUTED, "size": 8}
            axes.text(middle, -top, label, style | tilt)
            left += width + SPACE
        axes.set(xlim=(-SPACE, max(left, 5)), ylim=(-1.0, 0.85))
        axes.set_axis_off()
    return figure


def _draw_volume(
    axes: Axes, left: float, size: tuple[float, float, float], colours: tuple[str, ...]
) -> None:
    along, up, back = np.array([(size[0], 0), (0, size[1]), (size[2], size[2])])
    corner = np.array([left, -(size[1] + size[2]) / 2])
    faces = (corner, along, up), (corner + up, along, back), (corner + along, up, back)
    for (start, first, second), colour in zip(faces, colours, strict=True):
        points = [start, start + first, start + first + second, start + second]
        axes.add_patch(Polygon(points, facecolor=colour, edgecolor="#33404d", linewidth=0.5))
