"""Every family's training step, lowered for the accelerators on a machine that has none."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from jax import export
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from cnnlab.data import from_arrays, preprocessing
from cnnlab.data.selection import select
from cnnlab.layers import DOWNSAMPLERS
from cnnlab.study.loading import load_experiment
from cnnlab.training.parallel import AXIS
from cnnlab.training.resident import Resident
from cnnlab.training.trainer import Trainer
from tests import tiny
from tests.models.families import REDUCED, odd_size, reduced

MESH = AbstractMesh((4,), (AXIS,))
EVERYWHERE, SPLIT = PartitionSpec(), PartitionSpec(AXIS)


@pytest.fixture(autouse=True)
def _as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr("cnnlab.training.parallel.loops_are_fast", lambda: True)


def lowered(model, size, **changes):
    """The step for 4 devices in bfloat16, as StableHLO text for each platform."""
    data = select(from_arrays(**tiny.arrays(train=6, test=3, size=4)), image_size=size)
    recipe = {"dtype": "bfloat16", "augment": ("flip", "shift", "cutmix"), **changes}
    config = tiny.config(model=model, dataset=data, **recipe)
    feed = Resident.place(
        data, preprocessing.fit("standardize", data.train.images, None, data.image_shape)
    )
    trainer = Trainer(config, data, feed)

    @jax.jit
    @partial(
        jax.shard_map,
        mesh=MESH,
        in_specs=(EVERYWHERE, SPLIT),
        out_specs=EVERYWHERE,
        check_vma=False,
    )
    def step(shared, part):
        return trainer.step.function(*shared, part[0])

    def placed(spec, array):
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=NamedSharding(MESH, spec))

    state = jax.eval_shape(trainer._initial_state, 0, feed.preprocess, data.train.images, None)
    shared = jax.tree.map(partial(placed, EVERYWHERE), (state, (feed, np.int32(1))))
    part = placed(SPLIT, np.zeros((4, 1, 2), np.int32))
    return [export.export(step, platforms=[p])(shared, part).mlir_module() for p in ("tpu", "cuda")]


def assert_native(text, convolutional=True):
    assert "stablehlo.all_reduce" in text
    assert bool(re.search(r"stablehlo\.convolution.*-> tensor<\w*xbf16>", text)) == convolutional
    assert not re.search(r"callback|stablehlo\.(send|recv|infeed|outfeed)\b", text)
    calls = set(re.findall(r"stablehlo\.custom_call @([\w.]+)", text))
    assert all(re.search("sdy|Sharding|SPMD|threefry", call) for call in calls), calls


@pytest.mark.parametrize("name", REDUCED)
def test_every_family(name):
    for text in lowered(reduced(name, num_classes=3), odd_size(name), augment=("flip", "shift")):
        assert_native(text, convolutional=name != "mlp")
        assert text.count("stablehlo.while") == 1  # over steps, and none over the CPU's chunks


def test_every_downsampler_with_mixing_and_accumulation():
    sites = {"stages": len(DOWNSAMPLERS), "downsample": tuple(DOWNSAMPLERS), "width": 1e-4}
    model = reduced("convnet", num_classes=3, convs=1, norm="batch", **sites)
    for text in lowered(model, 2 ** len(DOWNSAMPLERS), accumulate=2):
        assert_native(text)
        assert "stablehlo.select_and_scatter" in text  # max pooling's native gradient


def test_the_speed_records_recipe():
    base = load_experiment("speedrun").base
    recipe = {"optimizer": base.optimizer, "augment": base.augment}
    for text in lowered(reduced("airbench94", num_classes=3), odd_size("airbench94"), **recipe):
        assert_native(text)
