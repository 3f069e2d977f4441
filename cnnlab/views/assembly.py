"""Every view of one model, as one self-contained page."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from absl import logging
from numpy.typing import ArrayLike

from cnnlab.errors import UserError, explain
from cnnlab.insight import Specimen
from cnnlab.pages.figures import saved, styled
from cnnlab.pages.html import data_uri, render
from cnnlab.phrases import by
from cnnlab.terminal import printable
from cnnlab.training.allocator import memory_kept
from cnnlab.views import answers, fields, maps, volumes
from cnnlab.views.sheet import Picture

DETAILED = 4  # images
AVERAGED_PIXELS = 2**17  # of the images that an effective receptive field is the mean of
WORKING_BYTES = 2**28  # about what a batch takes
SIGNATURE = "Made by cnnlab visualize."


@dataclass
class View:
    uri: str | None = None
    notes: set[str] = field(default_factory=set)  # why it, or a part, does not suit the model
    failure: str | None = None

    def note(self, error: UserError) -> None:
        self.notes.add(str(error))

    def draw(self, figure: Callable[[], Picture]) -> None:
        try:
            with styled():
                self.uri = data_uri(saved(figure(), "svg"), "svg+xml")
        except UserError as error:
            self.note(error)
        except Exception as error:  # such as a user's module that JAX cannot differentiate
            logging.info("A view failed:", exc_info=True)
            self.failure = explain(error)


def page(
    net: Specimen,
    images: ArrayLike,
    names: Sequence[str] = (),
    source: str = "",
    target: int | str | None = None,
    layer: str | None = None,
    on_failure: Callable[[str], None] = warnings.warn,
) -> str:
    """HTML. The first few images are shown in detail, and all are searched for patches.

    A view that does not suit the model says why in its place. So does one that fails, which is
    also told to `on_failure`.
    """
    batch = net.checked(images)
    net.class_numbers(target, 1)  # the caller's mistakes are errors, not missing views
    if layer is not None:
        net.layer(layer)
    first = batch[:DETAILED]
    averaged = batch[: max(1, AVERAGED_PIXELS // math.prod(net.image_shape[:2]))]
    figures: dict[str, Callable[[], Picture]] = {
        "architecture": lambda: volumes.architecture(net),
        "filters": lambda: maps.filters(net),
        "feature_maps": lambda: maps.feature_maps(net, first),
        "downsampling": lambda: maps.downsampling(net, first),
        "receptive_fields": lambda: fields.receptive_fields(net, averaged),
        "saliency": lambda: answers.saliency(net, first, target, names, views["saliency"].note),
        "units": lambda: fields.units(net, batch, layer),
        "shifts": lambda: answers.shifts(net, first, target, names),
    }
    views = {name: View() for name in figures}
    with memory_kept(WORKING_BYTES) as tidy:
        for name, figure in figures.items():
            views[name].draw(figure)
            if failure := views[name].failure:
                on_failure(f"The view {name!r} failed: {failure}")
            tidy()
    return render(
        Path(__file__).with_name("page.html"),
        views=views,
        model=type(net.model).__name__,
        source=printable(source),
        summary=net.summary,
        size=by(net.image_shape),
        classes=len(net.classes),
        first_name=printable(names[0]) if names else "the first image",
        searched=len(batch),
        averaged=len(averaged),
        signature=SIGNATURE,
    )


def is_page(content: bytes) -> bool:
    return SIGNATURE.encode() in content
