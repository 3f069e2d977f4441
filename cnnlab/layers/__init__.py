"""Flax modules over NHWC images. They work without the rest of cnnlab."""

from cnnlab.layers.activation import Activation
from cnnlab.layers.block import Block
from cnnlab.layers.colour import ConvertColour
from cnnlab.layers.conv import (
    Conv,
    DepthwiseConv,
    LocallyConnected,
    SeparableConv,
    partial_identity,
)
from cnnlab.layers.conv_block import ConvBlock, NormBlock
from cnnlab.layers.dense import Classifier, Dense, Flatten, HiddenLayer
from cnnlab.layers.dense_block import DenseBlock, Transition
from cnnlab.layers.downsamplers import DOWNSAMPLERS, Downsampler, downsampler, register_downsampler
from cnnlab.layers.dropout import Dropout, RandomLayer, SpatialDropout
from cnnlab.layers.filters import FILTERS, FixedFilter
from cnnlab.layers.inception import Branch, Inception
from cnnlab.layers.normalization import BatchNorm, GroupNorm, LayerNorm, LocalResponseNorm
from cnnlab.layers.pooling import AdaptivePool, AvgPool, GlobalPool, LpPool, MaxPool, StochasticPool
from cnnlab.layers.residual import Bottleneck, ResidualBlock
from cnnlab.layers.sites import ConvSite, downsampling_sites
from cnnlab.layers.whitening import Whitening
from cnnlab.layers.window import Window
from cnnlab.ops import output_size, padding_for

__all__ = [
    "DOWNSAMPLERS",
    "FILTERS",
    "Activation",
    "AdaptivePool",
    "AvgPool",
    "BatchNorm",
    "Block",
    "Bottleneck",
    "Branch",
    "Classifier",
    "Conv",
    "ConvBlock",
    "ConvSite",
    "ConvertColour",
    "Dense",
    "DenseBlock",
    "DepthwiseConv",
    "Downsampler",
    "Dropout",
    "FixedFilter",
    "Flatten",
    "GlobalPool",
    "GroupNorm",
    "HiddenLayer",
    "Inception",
    "LayerNorm",
    "LocalResponseNorm",
    "LocallyConnected",
    "LpPool",
    "MaxPool",
    "NormBlock",
    "RandomLayer",
    "ResidualBlock",
    "SeparableConv",
    "SpatialDropout",
    "StochasticPool",
    "Transition",
    "Whitening",
    "Window",
    "downsampler",
    "downsampling_sites",
    "output_size",
    "padding_for",
    "partial_identity",
    "register_downsampler",
]
