"""What follows from the data when a config leaves it open."""

import dataclasses
import json

import numpy as np
import pytest

from cnnlab import Config, Experiment
from cnnlab.data import from_arrays
from cnnlab.data.decoding import decode
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.models import create
from cnnlab.study.loading import load_experiment
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training.defaults import filled_in
from tests import tiny
from tests.data.pictures import noise, sideways_jpeg, write


def named(names, shape=(8, 8, 3), count=None):
    labels = np.arange(count or len(names)) % len(names)
    images = np.zeros((len(labels), *shape), np.uint8)
    return from_arrays(images, labels, images, labels, names)


@pytest.mark.parametrize(
    "names, shape, steps",
    [
        (["cat", "dog", "ox"], (8, 8, 3), ("flip", "shift")),
        (["n01440764", "n01443537"], (8, 8, 3), ("flip", "shift")),
        (["bright star", "leftovers"], (8, 8, 3), ("flip", "shift")),
        (list("0123456789"), (32, 32, 3), ("shift",)),
        (["One", "Two", "digit_3"], (8, 8, 3), ("shift",)),
        (["A", "B", "space"], (8, 8, 3), ("shift",)),
        (["stop", "keep_right"], (8, 8, 3), ("shift",)),
        (["stop", "TurnLeft"], (8, 8, 3), ("shift",)),
        (["normal", "pneumonia"], (64, 64, 1), ("shift",)),
        (list("0123456789"), (28, 28, 1), ()),
    ],
)
def test_only_colour_images_of_objects_are_flipped(names, shape, steps):
    assert filled_in(Config(tiny.Linear()), named(names, shape)).augment == steps


def test_auto_fits_in_a_list_and_repeats_nothing():
    config = Config(tiny.Linear(), augment=("auto", "mixup", "shift"))
    assert filled_in(config, named(["cat", "dog"])).augment == ("flip", "mixup", "shift")


@pytest.mark.parametrize(
    "examples, changes, epochs",
    [(160, {}, 167), (160, {"pretrained": "any"}, 34), (160, {"epochs": 2}, 2), (8000, {}, 5)],
)
def test_small_data_gets_enough_steps_unless_epochs_is_set(examples, changes, epochs):
    config = Config(tiny.Linear(), batch_size=64, **changes)
    assert filled_in(config, named(["a", "b"], (1, 1), examples)).epochs == epochs


@pytest.mark.parametrize(
    "preset, steps", [("quick", ()), ("standard", ("flip", "shift")), ("paper", ())]
)
def test_the_presets_of_all_conv_net_keep_their_augmentation(preset, steps):
    data = {"dataset": named(["cat", "dog"], (16, 16, 3)), "optimizer.learning_rate": 0.1}
    plan = make_plan(Request(load_experiment("all_conv_net"), preset, ["cnn_c"], None, data))
    assert plan.variants["cnn_c"].config.augment == steps


@pytest.fixture
def photos(tmp_path):
    for split in ("train", "test"):
        for number in range(12):
            name = f"{split}/{('red', 'green', 'blue')[number % 3]}/{number:02}.jpg"
            pixels = noise(name, (30 + number, 50 - number, 3)) // 2
            pixels[:15, :, number % 3] += 120
            write(tmp_path / "photos", name, content=sideways_jpeg(pixels))
    return tmp_path / "photos"


def test_photos_get_each_models_size_in_one_study(photos):
    variants = {"small": {}, "large": {"model": create("alexnet", width=0.02)}}
    experiment = Experiment(tiny.config(dataset=photos), variants)
    plans = [make_plan(Request(experiment, None, [name], None, {})) for name in variants]
    shapes = [variant.dataset.image_shape for plan in plans for variant in plan.variants.values()]
    assert shapes == [(32, 32, 3), (224, 224, 3)]
    assert plans[0].base == plans[1].base


def test_a_trial_holds_all_that_turns_a_file_into_its_recorded_score(photos, tmp_path, capsys):
    config = dataclasses.replace(
        tiny.config(dataset=photos), preprocess="zca", image_size=6, augment="auto"
    )
    tiny.run(Experiment(config), workdir=tmp_path / "study")
    printed = capsys.readouterr().out
    assert "24 images are scaled and cropped to 6 pixels" in printed
    assert "augment=flip,shift" in printed

    trial = tmp_path / "study/base/seed_0"
    preprocess = Preprocessing.load(trial / "preprocessing.npz")
    names = json.loads((trial / "config.json").read_text())["data"]["class_names"]
    files = sorted(photos.glob("test/*/*"))
    pixels = np.stack([decode(file.read_bytes(), preprocess.stored_shape) for file in files])
    variables = tiny.saved_state(tmp_path / "study")["variables"]
    logits = np.array(tiny.Linear(3).apply(variables, preprocess(preprocess.to_floats(pixels))))
    own = [row[names.index(file.parent.name)] for row, file in zip(logits, files, strict=True)]
    losses = np.log(np.exp(logits).sum(1)) - own
    np.testing.assert_allclose(np.load(trial / "test_scores.npz")["loss"], losses, atol=1e-5)
