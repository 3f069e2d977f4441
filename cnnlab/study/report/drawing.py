"""What the report's figures share: colours, labels, scales, and being saved."""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, NullLocator

from cnnlab.pages.figures import saved
from cnnlab.study.report.blocks import Chart, Name
from cnnlab.study.report.markup import one_line

INK, MUTED, FAINT = "#1c2024", "#5b636d", "#e3e6ea"
VERDICT_COLOURS = {
    "better": "#15733a",
    "worse": "#bb2d20",
    "higher": "#7040b0",
    "lower": "#7040b0",
    "equivalent": "#1462b0",
    "unresolved": MUTED,
    "withheld": "#935c00",
}
# Okabe and Ito's, which the colour-blind can tell apart, with a violet for their pale yellow.
COLOURS = ("#30353b", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7040b0")
MARKERS = "os^DvPX"
LONGEST_LABEL = 64
WIDE_RANGE = 10  # values whose ratio is larger get a logarithmic axis


def look(place: int) -> dict[str, Any]:
    """A colour and a marker. The lists' lengths share no factor, so a pair is slow to recur."""
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def label(name: str) -> str:
    text, half = one_line(name), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def inches(labels: Iterable[str], bold: bool = False) -> float:
    """The width of the widest."""
    font = FontProperties(weight="bold" if bold else "normal")
    sizes = (text_to_path.get_text_width_height_descent(text, font, False) for text in labels)
    return max((width for width, _, _ in sizes), default=0) / 72


def is_wide_range(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() > 0 and known.max() > WIDE_RANGE * known.min())


def plain_log_ticks(axis: Axis) -> None:
    """Matplotlib's own are formulas, which are turned off so that names stay text."""
    low, high = axis.get_view_interval()
    in_a_decade = (1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=in_a_decade, numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def chart(figure: Figure, name: Name, description: str) -> Chart:
    """Laid out once for both files: saving would do it for each, and draw twice as well."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        svg, pdf = saved(figure, "svg"), saved(figure, "pdf")
    return Chart(name, description, figure.get_figwidth(), svg, pdf)
