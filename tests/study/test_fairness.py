"""Pairing, grids, the search for a learning rate, matched widths and the further measures."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cnnlab import Experiment, Optimizer, UserError, metrics
from cnnlab.data import from_arrays
from cnnlab.layers import Activation
from cnnlab.models import create, initialize
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training.weights import by_path
from tests import tiny

FACTORS = {
    "length": {"short": {"epochs": 1}, "long": {"epochs": 2}},
    "targets": {"hard": {}, "soft": {"label_smoothing": 0.1}},
}
RATES = (1e-6, 0.3, 1e38)


def stored(workdir, name="test_scores.npz"):
    return dict(np.load(workdir / "base/seed_0" / name))


def test_layers_of_one_name_and_shape_start_alike_in_different_networks():
    images, key = jnp.zeros((1, 16, 16, 3)), jax.random.key(0)
    models = (create(name, width=0.05) for name in ("cnn_a", "all_cnn_a"))
    smaller, larger = (
        by_path(jax.jit(initialize, static_argnums=0)(m, key, images)) for m in models
    )
    assert smaller.keys() < larger.keys()
    tiny.assert_same(smaller, {name: larger[name] for name in smaller})


def test_different_networks_see_the_same_augmented_batches_for_one_seed(tmp_path):
    class Records(nn.Module):
        layers: int = 1

        @nn.compact
        def __call__(self, images, train):
            seen = self.variable("record", "seen", jnp.zeros, images.shape[1:])
            if train and not self.is_initializing():
                seen.value = 0.5 * seen.value + images[0]
            x = images.mean((1, 2))
            for _ in range(self.layers):
                x = nn.Dense(3)(nn.Dropout(0.1, deterministic=not train)(x))
            return x

    base = tiny.config(model=Records(), augment=("flip", "shift"))
    tiny.run(Experiment(base, {"a": {}, "b": {"model.layers": 2}}, seeds=2), workdir=tmp_path)
    a, b, later = (
        tiny.saved_state(tmp_path, trial)["variables"]["record"]["seen"]
        for trial in ("a/seed_0", "b/seed_0", "a/seed_1")
    )
    np.testing.assert_array_equal(a, b)
    assert not np.allclose(a, later)


def test_a_grid_has_every_combination_and_compares_along_its_last_factor(capsys):
    results = tiny.run(Experiment(tiny.config(), factors=FACTORS))
    names = ["short+hard", "short+soft", "long+hard", "long+soft"]
    assert [row["variant"] for row in results.rows] == names
    pairs = [(found.variant, found.reference) for found in results.comparisons[:2]]
    assert pairs == [("short+soft", "short+hard"), ("long+soft", "long+hard")]
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["targets", "short", "long"] in lines
    assert ["soft", *(f"{100 * results.of(name)[0]:.2f}" for name in names[1::2])] in lines


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"factors": FACTORS, "variants": {"a": {}}}, "not both"),
        ({"factors": {**FACTORS, "again": {"x": {"epochs": 3}}}}, "both set epochs"),
        ({"factors": {"empty": {}}}, "at least one variant"),
        ({"margin": -1}, "0 or more"),
        ({"margin": {"acuracy": 1}}, "Did you mean 'accuracy'"),
        ({"comparisons": [("base", "base")]}, "against itself"),
        ({"variants": {"a": {}, "b": {"match": "params"}}}, "field `width`"),
    ],
)
def test_a_mistaken_design_is_refused(fields, message):
    with pytest.raises(UserError, match=message):
        make_plan(Request(Experiment(tiny.config(), **fields)))


def test_the_search_uses_validation_images_and_its_winner_trains_on_all(tmp_path):
    lying_test = tiny.arrays(train=90) | {"y_test": (tiny.arrays()["y_test"] + 1) % 3}
    data, searching = from_arrays(**lying_test), Optimizer("sgd", RATES, weight_decay=0.01)
    row = tiny.train(tmp_path / "search", dataset=data, optimizer=searching)
    assert (row["learning_rate"], row["test_accuracy"]) == (0.3, 0)
    tries = [tmp_path / f"search/base/search_{rate!r}" for rate in RATES]
    rows = [json.loads((folder / "result.json").read_text()) for folder in tries]
    assert (rows[1]["validation_accuracy"], rows[1]["validation_examples"]) == (1, 9)
    assert rows[2]["status"] == "diverged"
    assert not any(key.startswith("test_") for row in rows for key in row)
    assert len((tmp_path / "search/results.csv").read_text().splitlines()) == 2

    tiny.train(tmp_path / "fixed", dataset=data, optimizer=Optimizer("sgd", 0.3, weight_decay=0.01))
    tiny.assert_same(*(tiny.saved_state(tmp_path / name) for name in ("search", "fixed")))


def test_each_variant_searches_once_and_a_rate_at_the_edge_is_pointed_out(tmp_path):
    base = tiny.config(optimizer=Optimizer("sgd", (1e-6, 0.3)))
    experiment = Experiment(base, {"a": {}, "b": {"label_smoothing": 0.1}})
    tiny.run(experiment, workdir=tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/search_*/result.json")}
    caveats = tiny.run(experiment, seeds=2, workdir=tmp_path).comparisons[0].caveats
    assert len(before) == 4
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert caveats == tuple(
        f"The best rate for {v}, 0.3, was the highest that was tried." for v in "ba"
    )


def test_matched_widths():
    """Counts worked out by hand, for h hidden units on 192 inputs and 3 classes."""
    base = tiny.config(model=create("mlp", units=(100,)), match="params")
    variants = {"one": {}, "two": {"model.units": (100, 100)}, "free": {"match": None}}
    plan = make_plan(Request(Experiment(base, variants), variants=("two",)))
    best = min((196 * h + 3 + h * h + h for h in range(1, 200)), key=lambda n: abs(n - 19_603))
    assert (plan.variants["two"].cost.params, plan.variants["two"].matched_to) == (best, "one")

    overrides = {"match": "macs", "dataset": base.dataset, "image_size": 16}
    plan = make_plan(
        Request("all_conv_net", variants=("cnn_c", "strided_cnn_c"), overrides=overrides)
    )
    pooled, strided = plan.variants.values()
    assert pooled.config.model.width == 0.25 < strided.config.model.width
    assert strided.cost.macs == pytest.approx(pooled.cost.macs, rel=0.03)


class ReadsCorner(nn.Module):
    """Whatever training does, it ranks the classes by their distance from the first pixel."""

    num_classes: int = 0

    @nn.compact
    def __call__(self, images):
        level = 255 * images[:, 0, 0, :1] + 0 * self.param("unused", nn.initializers.ones, ())
        return -jnp.abs(level - jnp.arange(self.num_classes))


def test_balanced_accuracy_top_5_and_shift_consistency_on_a_worked_case(tmp_path, capsys):
    labels = np.array([*range(12), *[0] * 8])
    images = np.tile(np.uint8(labels)[:, None, None], (1, 2, 2))
    test = images.copy()
    test[1], test[2] = 2, 11  # a near miss, and one that is not among the best five
    test[:5, 1, 1] = 9  # the pixel that a shift brings into the corner
    config = tiny.config(model=ReadsCorner(), dataset=from_arrays(images, labels, test, labels))
    row = tiny.run(Experiment(config), overrides={"preprocess": "none"}, workdir=tmp_path).rows[0]
    columns = ["accuracy", "balanced_accuracy", "top5_accuracy", "shift_consistency"]
    assert [row[f"test_{name}"] for name in columns] == pytest.approx([0.9, 10 / 12, 0.95, 0.75])
    assert "always naming the largest scores 45.00%" in capsys.readouterr().out
    mistakes = stored(tmp_path, "mistakes.npz")
    np.testing.assert_array_equal(mistakes["examples"], [2, 1])
    np.testing.assert_array_equal(mistakes["pictures"], test[[2, 1]])


def test_even_classes_and_few_of_them_get_neither(tmp_path):
    assert not {"test_top5_accuracy", "test_balanced_accuracy"} & tiny.train(tmp_path).keys()


def test_dead_units_and_gradient_norms_by_layer(tmp_path):
    class Block(nn.Module):
        dead: int

        @nn.compact
        def __call__(self, x):
            x = 0.01 * nn.Dense(4, name="dense")(x) + jnp.where(jnp.arange(4) < self.dead, -9, 1)
            return Activation(name="activation")(x)

    class Deep(nn.Module):
        @nn.compact
        def __call__(self, images):
            x = Block(1, name="z_first")(images.mean((1, 2)))
            return nn.Dense(3, name="head")(Block(2, name="a_second")(x))

    own = {"dead": metrics.DeadUnits(), "slope": metrics.GradientNorm()}
    own["first_slope"] = metrics.GradientNorm(before_training=True)
    row = tiny.train(tmp_path, model=Deep(), metrics=own, preprocess="none")
    dead = {key: value for key, value in row.items() if key.startswith("test_dead/")}
    assert list(dead.items()) == [("test_dead/z_first", 0.25), ("test_dead/a_second", 0.5)]
    assert row["test_dead"] == 0.375

    variables, data = tiny.saved_state(tmp_path)["variables"], tiny.arrays()
    errors = (
        jax.nn.softmax(Deep().apply(variables, data["x_test"] / 255)) - np.eye(3)[data["y_test"]]
    )
    expected = np.linalg.norm(errors @ variables["params"]["head"]["kernel"].T, axis=1)
    np.testing.assert_allclose(stored(tmp_path)["slope/a_second"], expected, rtol=1e-4)
    still = Optimizer("sgd", 0.0)
    untrained = tiny.train(
        tmp_path / "still", model=Deep(), metrics=own, preprocess="none", optimizer=still
    )
    assert row["test_first_slope"] == untrained["test_slope"] != row["test_slope"]
    with pytest.raises(UserError, match='named "activation"'):
        tiny.train(tmp_path / "plain", metrics=own)


def test_the_stored_command_is_the_one_that_was_given(tmp_path):
    np.savez(tmp_path / "my data.npz", **tiny.arrays())
    overrides = {"dataset": tmp_path / "my data.npz", "augment": ("flip", "shift"), "epochs": 2}
    request = Request("my idea.py", "quick", ("a", "b"), None, overrides)
    assert request.command(4) == (
        "cnnlab run --experiment 'my idea.py' --preset quick --variants a,b --seeds 4 "
        f"--dataset '{tmp_path}/my data.npz' --set augment=flip,shift --set epochs=2"
    )
    request = Request("baseline", overrides={"model": tiny.Linear(), "epochs": 2})
    assert (
        request.command(1)
        == "cnnlab.run('baseline', seeds=1, overrides={'model': ..., 'epochs': 2})"
    )
