"""The benchmark's PyTorch speedrun has the network and the recipe of experiments/speedrun.py,
and its check of agreement sees a fault in one small layer.
"""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

from cnnlab.models import forward, initialize
from cnnlab.training.step import training_loss
from experiments.speedrun import experiment
from tests.parity.comparing import relative_error

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from accelerator_parts import agreement, study
from frameworks import torch_speedrun

CONFIG, WIDTH, BATCH, STEPS = experiment.base, 0.125, 8, 4


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("peer") / "noise.npz"
    images = np.random.default_rng(0).integers(0, 256, (BATCH, 32, 32, 3), np.uint8)
    labels = np.arange(BATCH)
    np.savez(path, x_train=images, y_train=labels, x_test=images, y_test=labels)
    return torch_speedrun.Data(path, "cpu")


def in_peers_order(params):
    """The arrays in the order of the layers, and in PyTorch's layouts."""
    layers = ["conv{}_1", "pool{}", "norm{}", "conv{}_2"]
    names = ["whitening", *(layer.format(block) for block in "123" for layer in layers), "head"]
    return [to_tensor(array) for name in names for array in jax.tree.leaves(params.get(name))]


def to_tensor(array):
    tensor = torch.tensor(np.array(array))
    return tensor.permute(3, 2, 0, 1) if tensor.ndim == 4 else tensor.t()


def twins(data, downsample):
    """cnnlab's model and variables, and the peer's trainer with the same weights."""
    model = CONFIG.model.clone(width=WIDTH, downsample=downsample)
    generator = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: initialize(model, jax.random.key(0), data.train.numpy()))
    variables = jax.tree.map(lambda like: generator.normal(0, 0.2, like.shape).astype("f"), shapes)
    recipe = {"model.width": WIDTH, "epochs": STEPS, "batch_size": BATCH}
    peer = torch_speedrun.Trainer(data, downsample, recipe, compiler=None, record=False)
    with torch.no_grad():
        peer.network.whitening.kernel.copy_(to_tensor(variables["fitted"]["whitening"]["kernel"]))
        for theirs, ours in zip(peer.weights, in_peers_order(variables["params"]), strict=True):
            theirs.copy_(ours)
    return model, variables, peer


def test_the_recipes_have_the_same_size():
    ours = {"epochs": CONFIG.epochs, "batch_size": CONFIG.batch_size}
    assert ours | {"model.width": CONFIG.model.width} == torch_speedrun.RECIPE
    assert list(study.VARIANTS) == list(experiment.variants)


@pytest.mark.parametrize("downsample", experiment.variants)
def test_logits(data, downsample):
    model, variables, peer = twins(data, downsample)
    logits = jax.jit(lambda *inputs: forward(model, *inputs, train=True).logits)
    theirs = peer.network(data.train).detach().numpy()
    assert relative_error(logits(variables, data.train.numpy()), theirs) < 1e-4


def test_a_step_changes_each_array_alike(data):
    model, variables, peer = twins(data, "max")
    optimizer, targets = CONFIG.build_optimizer(STEPS), jax.nn.one_hot(data.labels.numpy(), 10)

    def loss(params):
        logits = forward(model, variables | {"params": params}, data.train.numpy(), True).logits
        return training_loss(CONFIG, logits, targets).mean()

    @jax.jit
    def changes(params):
        return optimizer.update(jax.grad(loss)(params), optimizer.init(params), params)[0]

    before = [weight.detach().clone() for weight in peer.weights]
    peer.draws[0, :, 1:] = torch.tensor([torch_speedrun.SHIFT, torch_speedrun.SHIFT, 0])  # as is
    peer.replays[True]()
    expected = in_peers_order(changes(variables["params"]))
    for ours, old, new in zip(expected, before, peer.weights, strict=True):
        if ours.ndim == 4:  # both rescale the kernel, which would hide the rest
            rescaling = old * (len(old) ** 0.5 / old.norm() - 1)
            ours, old = ours - rescaling, old + rescaling
        tolerance = 0.05 if ours.ndim == 4 else 1e-3  # the peer orthogonalizes in bfloat16
        assert (new - old - ours).norm() < tolerance * ours.norm()


@pytest.mark.parametrize("factor", [0, -1, 2, np.nan])
def test_agreement_sees_a_wrong_gradient_in_a_small_array(factor):
    wanted = {"kernel": np.full(1000, 10.0), "bias": np.full(2, 0.01)}
    found = wanted | {"bias": factor * wanted["bias"]}
    difference, name = agreement.largest_difference(found, wanted)
    assert name == "bias"
    assert not difference <= agreement.TOLERANCES["bfloat16"]["weights"]
