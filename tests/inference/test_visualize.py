import base64
import re
import shutil
from unittest.mock import Mock
from xml.etree import ElementTree

import flax.linen as nn
import numpy as np
import pytest

import cnnlab
from cnnlab import insight, layers, views
from cnnlab.cli import main
from cnnlab.inference import examples


def figures(page):
    """The text in each figure, by its section."""
    found = re.findall(r'<h2 id="(\w+)">[^<]*</h2>\s*<figure>\s*<img src="[^,]*,([^"]*)"', page)
    drawings = {name: ElementTree.fromstring(base64.b64decode(svg)) for name, svg in found}
    return {name: " ".join(" ".join(svg.itertext()).split()) for name, svg in drawings.items()}


def test_a_trial_shows_every_view_of_its_own_test_images(study, tmp_path):
    trial = shutil.copytree(study / "runs/ours/seed_0", tmp_path / "trial")
    assert main(["visualize", "--run", str(trial)]) == 0
    page = (trial / "visualize.html").read_text("utf-8")
    text = figures(page)
    assert len(text) == 8
    assert "Not shown" not in page
    assert "8x8x4 conv1_1 4x4x4 pool1" in text["architecture"]
    assert "in theory 3x3" in text["receptive_fields"]
    assert "guided backpropagation" in text["saliency"]
    assert "(<b>$x$)" in text["saliency"]
    assert "<b>" not in page


def test_a_plain_flax_model_says_what_it_cannot_show(study, tmp_path, capsys):
    (tmp_path / "bad.png").touch()
    good = shutil.copy(next((study / "test").glob("*/0.jpg")), tmp_path / "<i>\x01.jpg")
    flags = ["--run", study / "runs/plain/seed_0", "--out", tmp_path / "out", "--target", "=1+1"]
    assert main(["visualize", *map(str, [*flags, tmp_path / "bad.png", good])]) == 1
    assert "bad.png: the file is empty" in capsys.readouterr().err
    page = (tmp_path / "out/visualize.html").read_text("utf-8")
    text = figures(page)
    assert len(text) == 7
    assert page.count("Not shown") == 2  # it neither downsamples nor has our ReLUs
    assert "cnnlab.layers.Activation" in page
    assert "<i>" not in page
    assert "gradient Grad-CAM <i>\\x01.jpg =1+1" in text["saliency"]


@pytest.mark.parametrize(
    ("error", "status", "on_the_page"),
    [(cnnlab.UserError, 0, "Not shown: why"), (ZeroDivisionError, 1, "Failed: ZeroDivisionError")],
)
def test_a_view_that_fails_is_no_success_unlike_one_that_does_not_suit(
    study, tmp_path, capsys, monkeypatch, error, status, on_the_page
):
    monkeypatch.setattr(views.assembly, "styled", Mock(side_effect=error("why")))  # in every view
    flags = ["--run", str(study / "runs/ours/seed_0"), "--out", str(tmp_path)]
    assert main(["visualize", *flags]) == status
    assert on_the_page in (tmp_path / "visualize.html").read_text("utf-8")
    assert ("'filters' failed: ZeroDivisionError: why" in capsys.readouterr().err) == bool(status)


def test_mistakes_write_nothing(study, tmp_path, capsys):
    command = ["visualize", "--run", str(study / "runs/ours/seed_0"), "--out", str(tmp_path)]
    assert main([*command, "--layer", "conv11"]) == main([*command, "--target", "3"]) == 2
    assert "Did you mean 'conv1_1'" in capsys.readouterr().err
    assert not (tmp_path / "visualize.html").exists()
    (tmp_path / "visualize.html").write_text("mine")
    assert main(command) == 2
    assert (tmp_path / "visualize.html").read_text() == "mine"


def test_a_large_folder_gives_its_first_images_and_a_spread_of_the_others(study, monkeypatch):
    net = cnnlab.load(study / "runs/ours/seed_0")
    monkeypatch.setattr(examples, "MOST_IMAGES", 5)
    assert examples.spread(net, range(11), first=2) == [0, 1, 2, 6, 10]
    assert examples.spread(net, range(5), first=2) == [0, 1, 2, 3, 4]


def test_a_model_without_feature_maps():
    model = nn.Sequential([layers.Flatten(), nn.Dense(2, use_bias=False)])
    variables = {"params": {"layers_1": {"kernel": np.eye(20, 2, dtype=np.float32)}}}
    net, image = insight.Specimen(model, variables, (2, 5, 2)), np.zeros((2, 5, 2))
    assert list(figures(views.page(net, image))) == [
        "architecture",
        "filters",
        "saliency",
        "shifts",
    ]
    with pytest.warns(UserWarning, match="feature maps|ReLU"):
        assert views.saliency(net, image)._repr_png_().startswith(b"\x89PNG")
