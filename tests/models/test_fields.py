"""The fields that models share, and their errors."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from cnnlab.errors import UserError
from cnnlab.insight.cost import cost
from cnnlab.layers import Activation, BatchNorm, Conv, Downsampler, Dropout, GroupNorm, RandomLayer
from cnnlab.layers.pooling import Pool
from cnnlab.models import activations, create, forward, is_head
from tests.layers.running import noise, quick_jit, random_variables, shapes
from tests.models.families import REDUCED, odd_size, reduced


def layers_of(model, size):
    seen = []

    def record(call, args, kwargs, context):
        seen.append(context.module)
        return call(*args, **kwargs)

    with nn.intercept_methods(record):
        variables = shapes(model, noise(1, size, size, 3))[1]
    return seen, variables


@pytest.mark.parametrize("name", REDUCED)
def test_shared_fields_reach_every_layer(name):
    fields = {"activation": "silu", "norm": "group", "padding_mode": "reflect", "dropout": 0.125}
    seen, variables = layers_of(reduced(name, **fields), odd_size(name))

    def of(kind):
        return [layer for layer in seen if isinstance(layer, kind)]

    assert {layer.kind for layer in of(Activation)} == {"silu"}
    assert of(GroupNorm) and not of(BatchNorm)
    assert 0.125 in {layer.rate for layer in of(Dropout)}
    padded = [layer for layer in of(Conv | Pool | Downsampler) if layer.padding != "valid"]
    assert all(
        layer.padding_mode == "reflect" for layer in padded if getattr(layer, "kernel", 3) != 1
    )
    assert variables["params"]["head"]["kernel"].shape[-1] == 4
    assert not any(type(layer).__name__ + "_" in str(layer.name) for layer in seen)  # none unnamed


def test_width_scales_the_hidden_layers():
    kernels = shapes(create("lenet5", width=0.5), noise(1, 32, 32, 1))[1]["params"]
    assert kernels["conv2"]["conv"]["kernel"].shape == (5, 5, 3, 8)
    assert kernels["head"]["kernel"].shape == (42, 10)


def test_the_plain_resnet_keeps_the_layers_and_drops_the_additions():
    plain, images = reduced("resnet20", skip=False), noise(1, 8, 8, 3)
    assert cost(plain, (8, 8, 3)) == cost(reduced("resnet20"), (8, 8, 3))
    maps = quick_jit(lambda v: activations(plain, v, images))(random_variables(plain, images))
    assert (maps["block2_1"] == np.maximum(maps["block2_1/conv2"], 0)).all()


@pytest.mark.parametrize(("name", "weights"), [("googlenet", [0.3, 0.3]), ("inception_v3", [0.4])])
def test_auxiliary_heads_exist_from_the_start_and_run_in_training_only(name, weights):
    model, images = reduced(name, stem="small"), noise(2, 16, 16, 3)
    variables = shapes(model, images, False)[1]
    assert set(variables) == {"params", "batch_stats"}
    assert sum(map(is_head, variables["params"])) == 1 + len(weights)

    def check(variables):
        heads = forward(model, variables, images, train=True).auxiliary
        assert [(logits.shape, weight) for logits, weight in heads] == [
            ((2, 4), w) for w in weights
        ]
        evaluated = forward(model, variables, images)
        assert not evaluated.auxiliary
        assert not any(layer.startswith("auxiliary") for layer in evaluated.activations)

    jax.eval_shape(check, variables)


def test_only_parameter_free_random_layers_draw():
    model, images = (
        reduced("convnet", downsample="stochastic", dropout=0.5, spatial_dropout=0.5),
        noise(2, 8, 8, 3),
    )
    variables = random_variables(model, images)

    def give_keys(call, args, kwargs, context):
        is_random = isinstance(context.module, RandomLayer) and context.method_name == "__call__"
        return call(*args, **kwargs, **({"rng": jax.random.key(1)} if is_random else {}))

    with nn.intercept_methods(give_keys):  # `apply` gets no rngs, so any other draw would raise
        assert jax.eval_shape(lambda: model.apply(variables, images, True)).shape == (2, 4)


@pytest.mark.parametrize(
    ("name", "size", "layer"),
    [
        ("vgg16", 28, "pool5"),
        ("alexnet", 32, "pool3"),
        ("inception_v3", 32, "mixed_6a/branch_3x3_1/conv"),
        ("lenet5", 12, "conv2/conv"),
    ],
)
def test_too_small_an_input_names_the_layer_and_the_way_out(name, size, layer):
    with pytest.raises(
        UserError, match=rf"too small for layer '{layer}'.*image_size.*stem='small'"
    ):
        shapes(create(name), noise(1, size, size, 3))


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("resnet19", {}, "Did you mean 'resnet1"),
        ("resnet20", {"downsample": "blurr"}, "Did you mean 'blur'"),
        ("resnet20", {"downsample": ("max", "polyfase")}, "Did you mean 'polyphase'"),
        ("resnet20", {"activation": "gelo"}, "Did you mean 'gelu'"),
        ("resnet20", {"norm": "batchnorm"}, "Did you mean 'batch'"),
        ("resnet20", {"padding_mode": "zero"}, "Did you mean 'zeros'"),
        ("resnet20", {"stem": "smal"}, "Did you mean 'small'"),
        ("resnet20", {"skips": False}, "Did you mean 'model.skip'"),
        ("resnet20", {"width": "wide"}, "model.width must be a number"),
        ("resnet20", {"width": 0}, "model.width must be above 0"),
        ("resnet20", {"depths": (3, 0)}, "model.depths must be above 0"),
        ("resnet20", {"depths": ()}, "model.depths must not be empty"),
        ("vgg11", {"dropout": 1}, "model.dropout must be at least 0 and below 1"),
        ("convnet", {"dense": -1}, "model.dense must be at least 0"),
        ("googlenet", {"auxiliary_weight": -1}, "model.auxiliary_weight must be at least 0"),
    ],
)
def test_bad_fields_are_refused_at_creation(name, fields, message):
    with pytest.raises(UserError, match=message):
        create(name, **fields)


def test_a_stem_is_checked_without_create_too():
    with pytest.raises(UserError, match="Did you mean 'small'"):
        type(create("vgg11"))(stem="smal")
