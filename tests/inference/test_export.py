import json

import flax.linen as nn
import jax.export
import numpy as np
import pytest
import safetensors.numpy

import cnnlab
from cnnlab.cli import main
from cnnlab.data.preprocessing import Preprocessing
from cnnlab.inference import export
from cnnlab.inference.framing import Framing
from cnnlab.inference.predictor import Predictor
from tests import tiny

WITHOUT_CNNLAB = """
import sys
sys.modules.update(cnnlab=None, flax=None)  # importing them now fails
import pathlib, jax.export, numpy as np
pixels = np.load("pixels.npy")
for folder in map(pathlib.Path, sys.argv[1:]):
    model = jax.export.deserialize(bytearray((folder / "model.jaxexport").read_bytes()))
    np.save(folder / "logits", np.concatenate([model.call(pixels[:1]), model.call(pixels[1:])]))
"""


def run_export(trial, out):
    return main(["export", "--run", str(trial), "--out", str(out)])


def test_the_artefact_needs_only_jax_and_takes_any_batch(study, tmp_path, python):
    trials = {name: study / "runs" / name / "seed_0" for name in ("ours", "plain")}
    pixels = cnnlab.load(trials["ours"]).pixels(study / "test")
    np.save(tmp_path / "pixels.npy", pixels)
    assert [run_export(trial, tmp_path / name) for name, trial in trials.items()] == [0, 0]
    python("-c", WITHOUT_CNNLAB, *trials, cwd=tmp_path)
    for (name, trial), tolerance in zip(trials.items(), [1e-5, 2e-2], strict=True):  # bfloat16
        net = cnnlab.load(trial)
        expected = jax.jit(net.logits)(net.variables, net.preprocess, pixels)
        np.testing.assert_allclose(
            np.load(tmp_path / name / "logits.npy"), expected, atol=tolerance
        )
        facts = json.loads((tmp_path / name / "model.json").read_text())
        assert (facts["class_names"], facts["pixels_shape"]) == ([*net.class_names], [8, 8, 3])


def test_an_enlarged_grey_trial_gives_its_recorded_losses_loaded_and_exported(tmp_path):
    arrays = {k: v[:, :, :6, 0] if v.ndim == 4 else v for k, v in tiny.arrays().items()}
    data = cnnlab.data.from_arrays(**arrays)
    tiny.train(tmp_path, model=tiny.PlainFlax(), dataset=data, image_size=12, preprocess="contrast")
    net, images = cnnlab.load(tmp_path / "base/seed_0"), arrays["x_test"]
    assert net.framing.shape != net.image_shape
    artefact = jax.export.deserialize(bytearray(export.program(net)))
    recorded = np.load(tmp_path / "base/seed_0/test_scores.npz")["loss"]
    for probabilities in (net(images), nn.softmax(artefact.call(net.pixels(images)))):
        of_the_truth = probabilities[np.arange(len(images)), arrays["y_test"]]
        np.testing.assert_allclose(-np.log(of_the_truth), recorded, atol=1e-5)


def test_the_weights_are_the_trials_and_nothing_is_replaced(study, tmp_path, capsys):
    trial, out = study / "runs/plain/seed_0", tmp_path / "mine.safetensors"
    assert run_export(trial, out) == 0
    expected = dict(np.load(trial / "checkpoints/weights.npz"))
    del expected["record"]
    assert "batch_stats/norm/mean" in expected
    np.testing.assert_equal(safetensors.numpy.load_file(out), expected)

    (tmp_path / "model.json").write_text("mine")
    assert run_export(trial, tmp_path) == run_export(trial, out) == 2
    assert capsys.readouterr().err.count("exists already") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.safetensors", "model.json"]


def test_a_module_that_asks_for_its_batch_size_with_transposed_weights():
    model = nn.Sequential([lambda x: x.reshape(len(x), -1), nn.Dense(2, use_bias=False)])
    kernel, shape = np.arange(8, dtype=np.float32).reshape(2, 4).T, (2, 2, 1)
    net = Predictor(
        model,
        {"params": {"layers_1": {"kernel": kernel}}},
        shape,
        source="",
        preprocess=Preprocessing(np.float32([1]), np.float32([0.5]), shape, shape),
        framing=Framing(shape),
    )
    logits = jax.export.deserialize(bytearray(export.program(net))).call(
        np.zeros((3, *shape), "u1")
    )
    assert logits.tolist() == [pytest.approx([-12, -44])] * 3
    [stored] = safetensors.numpy.load(export.weights(net)).values()
    np.testing.assert_array_equal(stored, kernel)
