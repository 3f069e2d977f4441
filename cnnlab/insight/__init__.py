"""Looking inside a network. Everything here gives numbers; `cnnlab.views` draws them."""

from cnnlab.insight.attribution import grad_cam, saliency
from cnnlab.insight.effective_field import effective_fields
from cnnlab.insight.features import downsampling_maps, feature_maps, first_filters
from cnnlab.insight.receptive_field import AxisField, ReceptiveField
from cnnlab.insight.shifts import shift_probabilities
from cnnlab.insight.specimen import Specimen
from cnnlab.insight.summary import Layer, Summary, summarize
from cnnlab.insight.units import Patch, optimized_inputs, top_patches

__all__ = [
    "AxisField",
    "Layer",
    "Patch",
    "ReceptiveField",
    "Specimen",
    "Summary",
    "downsampling_maps",
    "effective_fields",
    "feature_maps",
    "first_filters",
    "grad_cam",
    "optimized_inputs",
    "saliency",
    "shift_probabilities",
    "summarize",
    "top_patches",
]
