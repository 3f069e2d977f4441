"""A PyTorch state dict as Flax variables."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from cnnlab.models import alexnet, googlenet, vgg
from cnnlab.models.auxiliary import DeeplySupervised
from cnnlab.models.calling import initialize
from cnnlab.models.network import HEAD
from cnnlab.models.weights.mismatches import check_fit
from cnnlab.models.weights.torch_names import as_in_torchvision, torch_name

Tensors = Mapping[str, np.ndarray]

_LEAF_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_AUXILIARY_PREFIXES = ("aux1.", "aux2.", "AuxLogits.")
# The side of the flattened maps that each family's layer "dense1" reads.
_GRIDS = {
    alexnet.AlexNet: alexnet.GRID,
    googlenet.GoogLeNet: googlenet.AUXILIARY_GRID,
    vgg.VGG: vgg.GRID,
}


def from_torch(
    model: nn.Module, state: Tensors, image_shape: tuple[int, int, int]
) -> tuple[nn.Module, dict[str, Any]]:
    """`model` with the heads that the checkpoint has, and its variables."""
    tensors: Tensors = {
        as_in_torchvision(name): np.asarray(tensor, np.float32)
        for name, tensor in state.items()
        if not name.endswith("num_batches_tracked")
    }
    model, tensors = _agree_on_heads(model, tensors)
    if isinstance(model, vgg.VGG):
        tensors = _as_our_vgg(tensors)

    images = jax.ShapeDtypeStruct((1, *image_shape), jnp.float32)
    wanted = flatten_dict(jax.eval_shape(lambda x: initialize(model, jax.random.key(0), x), images))
    names = {
        path: f"{torch_name(model, path[1:-1])}.{_LEAF_NAMES.get(path[-1], path[-1])}"
        for path in wanted
    }
    check_fit(
        {name: tensor.shape for name, tensor in tensors.items()},
        {names[path]: _torch_shape(leaf.shape) for path, leaf in wanted.items()},
    )
    converted = {path: _in_our_layout(model, path, tensors[name]) for path, name in names.items()}
    return model, unflatten_dict(converted)


def _agree_on_heads(model: Any, tensors: Tensors) -> tuple[nn.Module, Tensors]:
    head = tensors.get(f"{torch_name(model, [HEAD])}.weight")
    if head is not None and head.ndim:
        model = dataclasses.replace(model, num_classes=len(head))
    if not isinstance(model, DeeplySupervised):
        return model, tensors
    body = {name: t for name, t in tensors.items() if not name.startswith(_AUXILIARY_PREFIXES)}
    if model.auxiliary_weight and len(body) < len(tensors):
        return model, tensors
    return dataclasses.replace(model, auxiliary_weight=0.0), body


def _as_our_vgg(tensors: Tensors) -> Tensors:
    """timm stores dense layers as convolutions, and both libraries keep a bias before BatchNorm."""
    ours = dict(tensors)
    for name, tensor in tensors.items():
        if name.startswith("classifier.") and tensor.ndim == 4:
            ours[name] = tensor.reshape(len(tensor), -1)
        elif norm := re.fullmatch(r"features\.(\d+)\.running_mean", name):
            bias = f"features.{int(norm[1]) - 1}.bias"
            if bias in ours and ours[bias].shape == tensor.shape:
                ours[name] = tensor - ours.pop(bias)
    return ours


def _torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(KH, KW, C, F) is (F, C, KH, KW) there, and (C, F) is (F, C)."""
    return (*reversed(shape[-2:]), *shape[:-2])


def _in_our_layout(model: nn.Module, path: tuple[str, ...], tensor: np.ndarray) -> np.ndarray:
    if tensor.ndim == 2 and "dense1" in path:  # PyTorch flattens in the order C, H, W
        [side] = (side for family, side in _GRIDS.items() if isinstance(model, family))
        maps = tensor.reshape(len(tensor), -1, side, side)
        return maps.transpose(2, 3, 1, 0).reshape(-1, len(tensor))
    return np.ascontiguousarray(tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T)
