"""Cases that are small enough to work out. tests/parity/test_insight.py compares with PyTorch."""

import flax.linen as nn
import numpy as np
import pytest

from cnnlab import UserError, insight, layers
from cnnlab.insight import Specimen


def specimen(steps, shape, *kernels, **options):
    """`kernels` are those of the steps that have one."""
    places = [place for place, step in enumerate(steps) if isinstance(step, nn.Conv | nn.Dense)]
    params = {
        f"layers_{place}": {"kernel": np.asarray(kernel, np.float32)}
        for place, kernel in zip(places, kernels, strict=True)
    }
    return Specimen(nn.Sequential(steps), {"params": params}, shape, **options)


def conv(features, size, **options):
    return nn.Conv(features, size, use_bias=False, **options)


def dense(features):
    return nn.Dense(features, use_bias=False)


def mean(x):
    return x.mean((1, 2))


def four_relus(relu):
    """Their inputs are 1, 1, -1, -1, and class 0 sends back the signals 2, -3, 5, -7."""
    signals = [[2, 0], [-3, 1], [5, 0], [-7, 0]]
    steps = [layers.Flatten(), relu, dense(2)]
    net = specimen(
        steps, (1, 4, 1), signals, preprocess=lambda x: 2 * x - 1, class_names=("a", "b")
    )
    return net, np.array([1.0, 1, 0, 0]).reshape(1, 4, 1)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("gradient", [2, -3, 0, 0]), ("deconvnet", [2, 0, 5, 0]), ("guided", [2, 0, 0, 0])],
)
def test_the_three_rules(rule, expected):
    net, image = four_relus(layers.Activation())
    at_pixels = 2 * np.array(expected)  # through the preprocessing
    np.testing.assert_array_equal(insight.saliency(net, image, rule, "a").ravel(), at_pixels)


def test_the_target_is_the_likeliest_class_or_one_for_each_image():
    net, image = four_relus(layers.Activation())
    np.testing.assert_array_equal(insight.saliency(net, image).ravel(), [0, 2, 0, 0])
    both = insight.saliency(net, [image, image], target=["b", 0])
    np.testing.assert_array_equal(both.reshape(2, 4), [[0, 2, 0, 0], [4, -6, 0, 0]])
    for target in (2, -1, 0.5, [0, 1], "c"):
        with pytest.raises(UserError, match="class"):
            insight.saliency(net, image, target=target)


@pytest.mark.parametrize(
    ("activation", "reason"),
    [
        (nn.relu, "as a function"),
        (nn.Sequential([layers.Activation(), nn.relu]), "as a function"),
        (layers.Activation("tanh"), "no such layer"),
    ],
)
def test_a_rule_that_needs_our_relus_says_so(activation, reason):
    net, image = four_relus(activation)
    assert insight.saliency(net, image, "gradient", 0).any()
    with pytest.raises(UserError, match=reason):
        insight.saliency(net, image, "guided")


def test_grad_cam():
    """The maps are x and 1 - x, with mean gradients of 4/4 and -8/4."""
    steps = [conv(2, (1, 1)), mean, dense(1)]
    net = specimen(steps, (2, 2, 2), np.eye(2)[None, None], [[4], [-8]])
    x = np.array([[1, 0.75], [0.5, 0]])
    heat = insight.grad_cam(net, np.stack([x, 1 - x], -1))
    np.testing.assert_allclose(heat, [[[1, 0.25], [0, 0]]])


def test_two_box_filters_have_a_triangular_field():
    ones = np.ones((3, 3, 1, 1))
    net = specimen([conv(1, (3, 3)), conv(1, (3, 3)), mean], (9, 9, 1), ones, ones)
    fields = insight.effective_fields(net, np.zeros((3, 9, 9, 1)), ["layers_0", "layers_1"])
    np.testing.assert_array_equal(fields["layers_0"], np.pad(np.ones((3, 3)), 3))
    triangle = np.outer([1, 2, 3, 2, 1], [1, 2, 3, 2, 1])
    np.testing.assert_array_equal(fields["layers_1"], np.pad(triangle, 2))
    assert net.layer("layers_1").receptive_field.box(4, 4) == (slice(2, 7), slice(2, 7))


def test_filters_come_from_the_first_layer_to_run():
    class Backwards(nn.Module):
        @nn.compact
        def __call__(self, x):
            return mean(conv(1, (1, 1), name="a")(conv(2, (2, 3), name="z")(x)))

    kernel = np.arange(12.0).reshape(2, 3, 1, 2)
    params = {"a": {"kernel": np.ones((1, 1, 2, 1))}, "z": {"kernel": kernel}}
    found = insight.first_filters(Specimen(Backwards(), {"params": params}, (4, 4, 1)))
    np.testing.assert_array_equal(found, [kernel[..., 0], kernel[..., 1]])
    templates = insight.first_filters(four_relus(nn.relu)[0])
    np.testing.assert_array_equal(templates[0], [[[2], [-3], [5], [-7]]])


def test_filters_that_were_fitted_count_as_the_first():
    model = nn.Sequential([layers.Whitening(), conv(1, (1, 1)), mean])
    kernel = np.arange(32.0).reshape(2, 2, 1, 8)
    params = {"layers_0": {"bias": np.zeros(8)}, "layers_1": {"kernel": np.ones((1, 1, 8, 1))}}
    net = Specimen(model, {"params": params, "fitted": {"layers_0": {"kernel": kernel}}}, (4, 4, 1))
    np.testing.assert_array_equal(insight.first_filters(net), np.moveaxis(kernel, -1, 0))


@pytest.mark.parametrize(
    ("pool", "name"),
    [(layers.downsampler("max"), "layers_1"), (layers.MaxPool(), "layers_0 to layers_1")],
)
def test_maps_before_and_after_a_pool(pool, name):
    net = specimen([conv(1, (1, 1)), pool, mean], (4, 4, 1), np.full((1, 1, 1, 1), 16))
    counting = np.arange(16.0).reshape(1, 4, 4, 1)
    [(found, (before, after))] = insight.downsampling_maps(net, counting / 16).items()
    assert found == name
    np.testing.assert_array_equal(before, counting)
    np.testing.assert_array_equal(after.ravel(), [5, 7, 13, 15])
    maps = insight.feature_maps(net, counting / 16)
    assert list(maps) == ["layers_0", "layers_1"]
    np.testing.assert_array_equal(maps["layers_1"], after)


def test_patches_are_the_planted_ones_across_batches(monkeypatch):
    monkeypatch.setattr("cnnlab.insight.specimen.PIXELS_PER_BATCH", 2 * 12 * 12)
    cross = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0.0]])
    kernel = np.stack([-cross, cross], -1)[:, :, None]
    net = specimen([conv(2, (3, 3), padding="VALID"), mean], (12, 12, 1), kernel)
    images = np.zeros((5, 12, 12, 1))
    for image, top, left, brightness in [(4, 2, 7, 1), (0, 8, 1, 0.75), (4, 8, 2, 0.5)]:
        images[image, top : top + 3, left : left + 3, 0] = brightness * cross
    [patches] = insight.top_patches(net, images, "layers_0", [1], count=3)
    assert [patch[:3] for patch in patches] == [(5, 4, (2, 7)), (3.75, 0, (8, 1)), (2.5, 4, (8, 2))]
    np.testing.assert_array_equal(images[4][patches[0].box][..., 0], cross)


def test_the_optimized_input_is_bright_where_the_kernel_is_positive():
    """Even behind a plain ReLU that grey leaves silent. The second channel can never fire."""

    class Shy(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.relu(conv(2, (3, 3), name="conv")(x) - 1)

    signs = np.array([[1, -1, 1], [-1, -1, 1], [1, -1, -1.0]])
    kernel = np.stack([signs, -np.ones((3, 3))], -1)[:, :, None].astype(np.float32)
    variables = {"params": {"layers_0": {"conv": {"kernel": 2 * kernel}}}}
    net = Specimen(nn.Sequential([Shy(), mean]), variables, (9, 9, 1))
    made, never = insight.optimized_inputs(net, "layers_0", [0, 1])[..., 0]
    np.testing.assert_allclose(made[3:6, 3:6], signs > 0, atol=0.1)
    np.testing.assert_array_equal(never, 0.5)


@pytest.mark.parametrize(
    ("border", "seen"), [("reflect", [2, 1, 0, 1, 2]), ("wrap", [2, 1, 0, 4, 3])]
)
def test_shifts_move_the_image_to_the_right(border, seen):
    """Class 0's logit is the first pixel, and class 1's is zero."""
    net = specimen([layers.Flatten(), dense(2)], (1, 5, 1), np.outer([4, 0, 0, 0, 0], [1, 0]))
    image = np.arange(5).reshape(1, 5, 1) / 4
    [found] = insight.shift_probabilities(net, image, range(-2, 3), border)
    np.testing.assert_allclose(found[:, 0], 1 / (1 + np.exp(-np.array(seen))), rtol=1e-6)


@pytest.mark.parametrize("transform", [nn.jit, nn.remat])
def test_a_transformed_block_looks_as_the_plain_one(transform):
    class Stage(nn.Module):
        @nn.compact
        def __call__(self, x):
            return layers.Activation(name="activation")(conv(2, (2, 2), name="conv")(x))

    draw = np.random.default_rng(0).standard_normal
    params = {"layers_0": {"conv": {"kernel": draw((2, 2, 1, 2), np.float32)}}}
    image = np.random.default_rng(1).random((4, 4, 1))

    def looks(stage):
        net = Specimen(nn.Sequential([stage(), mean]), {"params": params}, (4, 4, 1))
        net.probabilities(image)  # leaves a trace of the block for JAX to reuse
        rules = [insight.saliency(net, image, rule) for rule in ("deconvnet", "guided")]
        return [
            *rules,
            insight.grad_cam(net, image),
            insight.grad_cam(net, image, 0, "layers_0/conv"),
        ]

    for ours, plain in zip(looks(transform(Stage)), looks(Stage), strict=True):
        assert plain.any()
        np.testing.assert_allclose(ours, plain, atol=1e-6)


def test_mistakes_are_named():
    net = specimen([conv(1, (1, 1)), mean], (4, 4, 1), np.ones((1, 1, 1, 1)))
    image = np.zeros((4, 4, 1))
    with pytest.raises(UserError, match="Did you mean 'layers_0'"):
        insight.feature_maps(net, image, ["layer_0"])
    with pytest.raises(UserError, match="channels, 0 to 0"):
        insight.top_patches(net, image, "layers_0", [1])
    for wrong in (image.astype(np.uint8), image[:3], image + 255):
        with pytest.raises(UserError, match=r"floats from 0 to 1 in the shape \(N, 4, 4, 1\)"):
            insight.saliency(net, wrong)
