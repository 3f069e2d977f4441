"""The look of every figure. Figures are made without pyplot, so a notebook's own are untouched."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",  # the browser then finds a font for any script
    "svg.hashsalt": "cnnlab",  # the same figure gives the same file
    "text.parse_math": False,  # a name may hold dollar signs
}


@contextmanager
def styled() -> Iterator[None]:
    """Around both the drawing of a figure and its saving."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def saved(figure: Figure, form: str, dpi: int = 150) -> bytes:
    """The figure as a "png", "svg" or "pdf" file, without a date in it."""
    content = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
    figure.savefig(content, format=form, dpi=dpi, metadata=undated)
    return content.getvalue()
