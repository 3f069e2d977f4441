"""Architectures, one family to a file."""

from cnnlab.models.calling import activations, forward, initialize
from cnnlab.models.gradients import layer_gradients
from cnnlab.models.network import Network
from cnnlab.models.registry import create, names
from cnnlab.models.weights.fine_tuning import is_head, transfer
from cnnlab.models.weights.pretrained import Pretrained, load_pretrained

__all__ = [
    "Network",
    "Pretrained",
    "activations",
    "create",
    "forward",
    "initialize",
    "is_head",
    "layer_gradients",
    "load_pretrained",
    "names",
    "transfer",
]
