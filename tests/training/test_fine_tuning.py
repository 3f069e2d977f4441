import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from cnnlab import Experiment, FineTune, Optimizer, UserError
from cnnlab.data import from_arrays
from cnnlab.models import is_head, load_pretrained
from tests import tiny
from tests.models.test_weights import TINY, saved, state_dict

CONFIG = {"pretrained_cfg": {"input_size": [3, 32, 32], "mean": [0.1, 0.2, 0.3], "std": [0.5] * 3}}


def weights(classes=3):
    state = state_dict(classes)
    return state | {name: 1 + state[name] ** 2 for name in state if name.endswith("running_var")}


@pytest.mark.parametrize("freeze", [False, True])
def test_the_head_is_new_and_a_frozen_body_stays_put(tmp_path, freeze):
    source = saved(tmp_path, weights(classes=7), CONFIG)
    grey = {key: value[..., 0] if key[0] == "x" else value for key, value in tiny.arrays().items()}
    tiny.train(
        tmp_path / "study",
        model=TINY,
        dataset=from_arrays(**grey),
        optimizer=Optimizer("sgd", 0.01, weight_decay=0.1),
        pretrained=FineTune(source, freeze),
    )
    before = flatten_dict(load_pretrained(source, TINY).variables)
    after = flatten_dict(jax.device_get(tiny.saved_state(tmp_path / "study")["variables"]))
    body = [path for path in before if not is_head(path)]
    assert any(path[0] == "batch_stats" for path in body)
    assert {np.array_equal(before[path], after[path]) for path in body} == {freeze}
    assert after["params", "head", "bias"].shape == (3,)
    assert after["params", "head", "bias"].all()
    preprocessing = np.load(tmp_path / "study/base/seed_0/preprocessing.npz")
    assert preprocessing["mean"] == pytest.approx([0.1, 0.2, 0.3])


def test_weights_count_by_content_and_not_by_path(tmp_path):
    state = weights()
    source = saved(tmp_path, state, CONFIG)
    experiment = Experiment(tiny.config(model=TINY, pretrained=source))
    workdir = tiny.run(experiment).workdir
    moved = shutil.copytree(source, tmp_path / "moved", ignore=shutil.ignore_patterns("runs"))
    assert tiny.run(experiment, overrides={"pretrained": moved}, dry_run=True).workdir == workdir
    saved(tmp_path, {name: np.array(2 * value) for name, value in state.items()}, CONFIG)
    with pytest.raises(UserError, match=r"pretrained\.source: was"):
        tiny.run(experiment, workdir=workdir)


def test_weights_that_do_not_fit_are_refused_before_training(tmp_path):
    source = saved(tmp_path, weights(), CONFIG)
    with pytest.raises(UserError, match="do not fit"):
        tiny.train(tmp_path / "study", model=TINY.clone(width=2.0), pretrained=source)
    assert not (tmp_path / "study").exists()


def test_a_comparison_with_training_from_scratch_needs_one_image_size(tmp_path):
    variants = {"scratch": {}, "tuned": {"pretrained": saved(tmp_path, weights(), CONFIG)}}
    experiment = Experiment(tiny.config(model=TINY), variants)
    with pytest.raises(UserError, match="images of 32 pixels and 'scratch' of 8"):
        tiny.run(experiment)
    rows = tiny.run(experiment, overrides={"image_size": 16}, dry_run=True).rows
    assert rows[0]["macs"] == rows[1]["macs"]
