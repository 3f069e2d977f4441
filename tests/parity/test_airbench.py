"""The speed record's network in training mode, beside the same in PyTorch's functions."""

import jax
import numpy as np
import torch
import torch.nn.functional as F

from cnnlab.models import create, forward, initialize
from tests.parity.comparing import relative_error, to_torch


def tensor(array):
    return torch.tensor(np.array(array))


def test_logits_and_running_statistics():
    generator, model = np.random.default_rng(0), create("airbench94", width=0.25)
    images = generator.standard_normal((8, 32, 32, 3), np.float32)
    variables = jax.jit(lambda: initialize(model, jax.random.key(0), images))()
    variables["params"] = params = jax.tree.map(
        lambda value: value + 0.05 * generator.standard_normal(value.shape, np.float32),
        variables["params"],
    )
    ours = jax.jit(lambda: forward(model, variables, images, train=True)[:2])()

    def conv(x, kernel, bias=None, padding=1):
        return F.conv2d(x, tensor(kernel).permute(3, 2, 0, 1), bias, padding=padding)

    def norm_and_gelu(x, name):
        mean, variance, bias = (
            torch.zeros(x.shape[1]),
            torch.ones(x.shape[1]),
            params[name]["norm"]["bias"],
        )
        y = F.batch_norm(x, mean, variance, None, tensor(bias), True, momentum=0.4, eps=1e-12)
        assert relative_error(ours[1]["batch_stats"][name]["norm"]["var"], variance.numpy()) < 1e-4
        return F.gelu(y)

    whitening = variables["fitted"]["whitening"]["kernel"], tensor(params["whitening"]["bias"])
    x = F.gelu(conv(to_torch(images), *whitening, padding=0))
    for block in (1, 2, 3):
        x = F.max_pool2d(conv(x, params[f"conv{block}_1"]["conv"]["kernel"]), 2)
        x = conv(norm_and_gelu(x, f"norm{block}"), params[f"conv{block}_2"]["conv"]["kernel"])
        x = norm_and_gelu(x, f"conv{block}_2")
    logits = F.max_pool2d(x, 3).flatten(1) @ tensor(params["head"]["kernel"]) / 9
    assert relative_error(ours[0], logits.numpy()) < 1e-4
