"""timm's resnet18 on a photograph: predictions against timm's, and views against PyTorch hooks."""

import numpy as np
import pytest
import timm
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image

import cnnlab
from cnnlab import insight
from tests.parity.comparing import from_torch, relative_error, to_torch

WEIGHTS = "timm/resnet18.a1_in1k"
PHOTO = get_sample_data("grace_hopper.jpg", asfileobj=False)
LAYERS = {"stem": "act1", "block2_2": "layer2", "block4_2": "layer4"}


@pytest.fixture(scope="module")
def net():
    return cnnlab.load(pretrained=WEIGHTS)


@pytest.fixture(scope="module")
def image(net):
    return net.images(PHOTO)


@pytest.fixture
def reference():
    model = timm.create_model(f"hf-hub:{WEIGHTS}", pretrained=True).eval()
    for module in model.modules():
        module.inplace = False
    return model


def run(reference, image):
    """The pixels, the logits and the maps of `LAYERS`, all in one graph."""
    pixels, maps, settings = to_torch(image).requires_grad_(), {}, reference.pretrained_cfg
    for ours, theirs in LAYERS.items():
        hook = lambda _, __, output, name=ours: maps.update({name: output})  # noqa: E731
        reference.get_submodule(theirs).register_forward_hook(hook)
    mean, std = (torch.tensor(settings[key])[:, None, None] for key in ("mean", "std"))
    return pixels, reference((pixels - mean) / std), maps


def distance(ours, theirs):
    """Over the whole picture, since rounding can flip a ReLU and with it a few pixels."""
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("size", [(512, 600), (500, 375), (333, 901), (100, 77), (224, 224)])
def test_files_are_prepared_and_predicted_as_by_timm(net, reference, tmp_path, size):
    with Image.open(PHOTO) as photo:
        photo.resize(size).save(tmp_path / "photo.jpg")
    settings = timm.data.resolve_model_data_config(reference)
    with Image.open(tmp_path / "photo.jpg") as photo, torch.no_grad():
        pixels = timm.data.create_transform(**settings, normalize=False)(photo)[None]
        expected = reference(timm.data.create_transform(**settings)(photo)[None]).softmax(-1)
    differences = np.abs(net.pixels(tmp_path / "photo.jpg") - from_torch(pixels).astype(int))
    assert differences.max() <= 1
    assert differences.mean() < 0.002
    np.testing.assert_allclose(net(tmp_path / "photo.jpg"), expected, atol=1e-3)


@pytest.mark.parametrize("rule", ["gradient", "deconvnet", "guided"])
def test_saliency(net, image, reference, rule):
    def backward(_, plain, signal):
        return ({"gradient": plain, "deconvnet": signal, "guided": plain}[rule][0].clamp(min=0),)

    for module in reference.modules():
        if isinstance(module, torch.nn.ReLU) and rule != "gradient":
            module.register_full_backward_hook(backward)
    pixels, logits, _ = run(reference, image)
    logits.max().backward()
    assert distance(insight.saliency(net, image, rule), from_torch(pixels.grad)) < 1e-2


@pytest.mark.parametrize("layer", [None, "block2_2"])
def test_grad_cam(net, image, reference, layer):
    _, logits, maps = run(reference, image)
    chosen = maps[layer or "block4_2"]
    [gradient] = torch.autograd.grad(logits[0, net.class_names.index("bow tie")], chosen)
    expected = (gradient.mean((2, 3), keepdim=True) * chosen).sum(1).relu().detach().numpy()
    assert relative_error(insight.grad_cam(net, image, "bow tie", layer), expected) < 1e-3


def test_the_object_lights_up_wherever_it_is(net):
    scenes = [Image.new("RGB", (600, 600), "grey") for _ in range(2)]
    with Image.open(PHOTO) as photo:
        for scene, corner in zip(scenes, [(20, 20), (300, 260)], strict=True):
            scene.paste(photo.resize((280, 320)), corner)
    upper_left, lower_right = insight.grad_cam(net, net.images(scenes), "military uniform")
    assert upper_left[:4, :4].sum() > 0.7 * upper_left.sum()
    assert lower_right[3:, 3:].sum() > 0.7 * lower_right.sum()


def test_filters_maps_fields_and_patches(net, image, reference):
    np.testing.assert_array_equal(insight.first_filters(net), from_torch(reference.conv1.weight))
    pixels, _, maps = run(reference, image)
    ours = insight.feature_maps(net, image, list(LAYERS))
    fields = insight.effective_fields(net, image, list(LAYERS))
    for name, theirs in maps.items():
        assert relative_error(ours[name], from_torch(theirs)) < 1e-4
        middle = theirs.shape[-1] // 2
        [gradient] = torch.autograd.grad(
            theirs[..., middle, middle].sum(), pixels, retain_graph=True
        )
        at_input = from_torch(gradient)[0] * reference.pretrained_cfg["std"]
        assert distance(fields[name], np.abs(at_input).mean(-1)) < 1e-2
    [[best]] = insight.top_patches(net, image, "block2_2", [7], count=1)
    assert best.position == divmod(int(maps["block2_2"][0, 7].argmax()), 28)


def test_shifts(net, image, reference):
    moved = np.concatenate([np.roll(image, shift, 2) for shift in (-3, 0, 5)])
    expected = run(reference, moved)[1].softmax(-1).detach()
    [ours] = insight.shift_probabilities(net, image, (-3, 0, 5), "wrap")
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_an_optimized_input_excites_pytorchs_unit_more_than_the_photograph(net, image, reference):
    made = insight.optimized_inputs(net, "block2_2", [7, 60])
    maps = run(reference, np.concatenate([made, image]))[2]["block2_2"]
    for place, channel in enumerate([7, 60]):
        assert maps[place, channel, 14, 14] > 2 * maps[2, channel].max()
