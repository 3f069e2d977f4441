"""Figures of what `cnnlab.insight` computes, and a page of them all."""

from cnnlab.views.answers import saliency, shifts
from cnnlab.views.assembly import DETAILED, is_page, page
from cnnlab.views.fields import receptive_fields, units
from cnnlab.views.maps import downsampling, feature_maps, filters
from cnnlab.views.volumes import architecture

__all__ = [
    "DETAILED",
    "architecture",
    "downsampling",
    "feature_maps",
    "filters",
    "is_page",
    "page",
    "receptive_fields",
    "saliency",
    "shifts",
    "units",
]
