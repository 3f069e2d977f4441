import flax.linen as nn
import jax
import numpy as np
import pytest

from cnnlab.errors import UserError
from cnnlab.layers import Conv, DepthwiseConv, LocallyConnected, SeparableConv, partial_identity
from tests.layers.running import KEY, image, noise, quick_jit, random_variables, run, shapes


def test_same_padding_is_symmetric_at_any_stride():
    layer = Conv(1, (1, 3), stride=(1, 2), kernel_init=nn.initializers.ones)
    assert run(layer, image([[1, 2, 3, 4]])).ravel().tolist() == [3, 9]


@pytest.mark.parametrize("layer", [Conv(64), LocallyConnected(64)])
def test_kernels_start_at_the_he_scale(layer):
    kernel = quick_jit(layer.init)(KEY, noise(1, 2, 2, 64))["params"]["kernel"]
    assert np.std(kernel) == pytest.approx(np.sqrt(2 / (3 * 3 * 64)), rel=0.02)


@pytest.mark.parametrize(
    ("padding", "size"),
    [
        ("same", (8, 9)),
        ("valid", (6, 7)),
        (2, (10, 11)),
        ((0, 1), (6, 9)),
        (((1, 0), (2, 3)), (7, 12)),
    ],
)
def test_ways_to_give_padding(padding, size):
    assert shapes(Conv(2, padding=padding), noise(1, 8, 9, 3))[0].shape == (1, *size, 2)


@pytest.mark.parametrize(
    ("layer", "count"),
    [
        (Conv(8, 1), 4 * 8 + 8),
        (Conv(8, groups=2), 9 * 2 * 8 + 8),
        (DepthwiseConv(8), 9 * 8 + 8),
        (SeparableConv(8), 9 * 4 + 4 * 8 + 8),
        (LocallyConnected(8, padding="valid"), 3 * 3 * (9 * 4 * 8 + 8)),
    ],
)
def test_parameter_counts(layer, count):
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes(layer, noise(1, 5, 5, 4))[1])) == count


def test_locally_connected_units_each_use_their_own_weights():
    x = noise(2, 7, 6, 3)
    layer = LocallyConnected(4, (3, 2), stride=2, padding="valid")
    params = random_variables(layer, x)["params"]
    y = quick_jit(layer.apply)({"params": params}, x)
    assert y.shape == (2, 3, 3, 4)
    for row, column in np.ndindex(3, 3):
        patch = x[:, 2 * row : 2 * row + 3, 2 * column : 2 * column + 2]
        expected = (
            np.tensordot(patch, params["kernel"][row, column], 3) + params["bias"][row, column]
        )
        np.testing.assert_allclose(np.asarray(y)[:, row, column], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Conv(4, groups=2), "3 input and 4 output channels"),
        (DepthwiseConv(4), "3 group"),
        (LocallyConnected(6, groups=3), "groups=3 has no meaning"),
        (Conv(4, padding="SAME"), "Did you mean 'same'"),
        (Conv(4, padding=1.5), "padding of Conv"),
        (Conv(4, padding=((1, 2), 3)), "padding of Conv"),
        (Conv(4, padding_mode="circle"), "Did you mean 'circular'"),
        (Conv(4, stride=0), "stride of Conv"),
        (Conv(4, (3, 3, 3)), "size of Conv"),
        (Conv(4, 3, padding="valid", dilation=3), "5x5 pixels reach it, and its window spans 7x7"),
    ],
)
def test_bad_options_are_named(layer, message):
    with pytest.raises(UserError, match=message):
        shapes(layer, noise(1, 5, 5, 3))


@pytest.mark.parametrize("x", [noise(5, 5, 3), np.zeros((1, 5, 5, 3), np.uint8)])
def test_input_must_be_a_batch_of_floats(x):
    with pytest.raises(UserError, match=r"floats of shape \(N, H, W, C\)"):
        shapes(Conv(4), x)


@pytest.mark.parametrize("features", [2, 5])
def test_a_partial_identity_passes_the_channels_through(features):
    x, kept = noise(2, 4, 4, 3), min(features, 3)
    layer = Conv(features, kernel_init=partial_identity)
    y, _ = quick_jit(layer.init_with_output)(KEY, x)
    np.testing.assert_allclose(y[..., :kept], x[..., :kept], atol=1e-6)
    assert (np.std(y[..., kept:], (0, 1, 2)) > 0.1).all()
