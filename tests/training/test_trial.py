import json
from collections import Counter
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cnnlab import Experiment, Optimizer, UserError
from cnnlab.data import from_arrays, load, preprocessing
from cnnlab.models import create
from cnnlab.models.calling import AUXILIARY
from cnnlab.training.order import epoch_order
from cnnlab.training.resident import Resident
from cnnlab.training.trainer import Trainer
from tests import tiny


def curves(workdir):
    lines = (workdir / "base/seed_0/metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def make_trainer(**changes):
    config = tiny.config(**{"model": tiny.Linear(3), "dtype": "float32", **changes})
    preprocess = preprocessing.fit(config.preprocess, config.dataset.train.images)
    return Trainer(config, config.dataset, Resident.place(config.dataset, preprocess))


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def test_a_step_is_the_gradient_worked_out_by_hand():
    trainer = make_trainer(batch_size=48, epochs=1, label_smoothing=0.3, preprocess="none")
    state = trainer.start(0)
    before = jax.tree.map(np.array, state.variables["params"]["dense"])
    after = trainer.advance(state)[0].variables["params"]["dense"]

    train = trainer.dataset.train
    inputs, targets = train.images.mean((1, 2)) / 255, 0.7 * np.eye(3)[train.labels] + 0.1
    errors = (softmax(inputs @ before["kernel"] + before["bias"]) - targets) / 48
    np.testing.assert_allclose(after["kernel"], before["kernel"] - 0.1 * inputs.T @ errors, 1e-5)


def test_auxiliary_heads_add_to_the_loss_by_their_weight(tmp_path):
    class TwoHeads(nn.Module):
        @nn.compact
        def __call__(self, images):
            head = partial(nn.Dense, 3, kernel_init=nn.initializers.zeros)
            self.sow(AUXILIARY, "early", (head(name="early_head")(images.mean((1, 2))), 0.3))
            return head(name="head")(images.mean((1, 2)))

    tiny.train(tmp_path, model=TwoHeads(), batch_size=48, epochs=1)
    assert curves(tmp_path)[0]["train_loss"] == pytest.approx(1.3 * np.log(3))
    params = tiny.saved_state(tmp_path)["variables"]["params"]
    tiny.assert_same(params["early_head"]["kernel"], 0.3 * params["head"]["kernel"], 1e-6)


def test_the_state_is_donated_and_the_host_waits_once_for_many_steps(monkeypatch):
    trainer = make_trainer(dataset=from_arrays(**tiny.arrays(train=2400, size=2)), epochs=1)
    monkeypatch.setattr("cnnlab.training.trainer.SECONDS_BETWEEN_WAITS", 1e6)
    first = trainer.start(0)
    assert trainer.feed.pixels.dtype == np.uint8
    state, waits, wait = trainer.advance(first)[0], [], jax.block_until_ready
    assert first.variables["params"]["dense"]["kernel"].is_deleted()
    monkeypatch.setattr(jax, "block_until_ready", lambda tree: waits.append(wait(tree)))
    with jax.transfer_guard_host_to_device("disallow"):
        state, steps, _ = trainer.advance(state)
    assert steps > 2
    assert len(waits) == 1


def test_an_epoch_shows_every_example_and_the_next_has_a_new_order():
    first, second = epoch_order(0, 0, 50, 8), epoch_order(0, 1, 50, 8)
    assert first.shape == (7, 8)
    assert sorted(first.ravel()[:50]) == list(range(50))
    assert (first != second).any()
    assert (first != epoch_order(1, 0, 50, 8)).any()


def test_further_seeds_and_partial_batches_compile_nothing(tmp_path):
    compiled = Counter()

    def count(event, duration, **_):
        compiled[seeds] += event == "/jax/core/compile/backend_compile_duration"

    experiment = Experiment(tiny.config(batch_size=10, validation_fraction=0.25))
    jax.monitoring.register_event_duration_secs_listener(count)
    for seeds in (2, 1, 3):  # the first run also compiles what any run needs
        results = tiny.run(experiment, seeds=seeds, workdir=tmp_path / str(seeds), quiet=True)
    seeds = None
    assert compiled[1] == compiled[3] == 3  # initialization, training and scoring
    assert len(set(results.of("base", "test_loss"))) == 3


def test_a_second_process_compiles_from_the_cache(python, tmp_path):
    script = """
import jax, sys
from tests import tiny
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
tiny.train(sys.argv[1])
print(events.count("/jax/compilation_cache/cache_misses"))
"""
    cache = str(tmp_path / "cache")
    misses = [int(python("-c", script, tmp_path / n, CNNLAB_CACHE_DIR=cache).stdout) for n in "ab"]
    assert misses[0] >= 3
    assert misses[1] == 0


def test_bfloat16_computes_in_bfloat16_and_keeps_float32_weights(tmp_path):
    def is_narrow(logits, labels, activations):
        narrow = all(activations[name].dtype == jnp.bfloat16 for name in ("conv", "norm", "dense"))
        return jnp.full(len(labels), narrow)

    row = tiny.train(
        tmp_path, model=tiny.PlainFlax(), dtype="bfloat16", epochs=5, metrics={"narrow": is_narrow}
    )
    assert (row["test_narrow"], row["test_accuracy"], row["dtype"]) == (1, 1, "bfloat16")
    state = tiny.saved_state(tmp_path)
    assert {leaf.dtype for leaf in jax.tree.leaves(state["variables"])} == {np.dtype("float32")}


def test_batch_norm_is_ready_for_evaluation_after_a_few_dozen_steps(tmp_path):
    model = create("strided_cnn_a", width=0.125, norm="batch", dropout=0.0, input_dropout=0.0)
    sample = load("fashion_mnist_sample")
    row = tiny.train(
        tmp_path, model=model, dataset=sample, train_examples=400, batch_size=32, epochs=4
    )
    assert row["test_accuracy"] > max(0.5, curves(tmp_path)[-1]["train_accuracy"] - 0.1)


def test_the_test_set_changes_nothing_in_training(tmp_path):
    other_test = tiny.arrays() | {"x_test": 255 - tiny.arrays(seed=1)["x_test"]}
    for name, arrays in [("a", tiny.arrays()), ("b", other_test)]:
        dataset = from_arrays(**arrays)
        tiny.train(tmp_path / name, dataset=dataset, validation_fraction=0.25, preprocess="zca")
    tiny.assert_same(tiny.saved_state(tmp_path / "a"), tiny.saved_state(tmp_path / "b"))
    assert curves(tmp_path / "a") == curves(tmp_path / "b")
    assert [row["epoch"] for row in curves(tmp_path / "a")] == [1, 2]
    assert "validation_accuracy" in curves(tmp_path / "a")[0]


def test_a_users_loss_metrics_and_transforms_get_their_columns(tmp_path):
    row = tiny.train(
        tmp_path,
        optimizer=optax.adam(0.1),
        loss=lambda logits, targets: jnp.square(logits - targets).sum(-1),
        metrics={"label": lambda logits, labels: labels},
        test_transforms={"rotated_colours": lambda images: jnp.roll(images, 1, -1)},
    )
    dense = tiny.saved_state(tmp_path)["variables"]["params"]["dense"]
    data = tiny.arrays()
    inputs = (data["x_test"] - data["x_train"].mean((0, 1, 2))) / data["x_train"].std((0, 1, 2))
    logits = inputs.mean((1, 2)) @ np.array(dense["kernel"]) + np.array(dense["bias"])
    targets = np.eye(3)[data["y_test"]]
    assert row["test_own_loss"] == pytest.approx(((logits - targets) ** 2).sum(1).mean(), 1e-4)
    assert row["test_loss"] == pytest.approx(-np.log(softmax(logits)[targets == 1]).mean(), 1e-4)
    assert (row["test_accuracy"], row["test_rotated_colours_accuracy"]) == (1, 0)
    assert row["test_label"] == 1


def test_bad_trials_are_marked_and_the_others_go_on(tmp_path, capsys):
    def fails_in_training(logits, targets):
        return jax.pure_callback(
            lambda x: x, jax.ShapeDtypeStruct((len(logits),), "float32"), logits[:, 0]
        )

    variants = {
        "exploding": {"optimizer": Optimizer("sgd", 1e30, weight_decay=1.0), "epochs": 50},
        "blind": {"augment": (lambda key, image: 0 * image,), "preprocess": "none",
                  "loss": lambda logits, targets: -logits[:, 0]},
        "broken": {"loss": fails_in_training},
        "sound": {},
    }  # fmt: skip
    results = tiny.run(Experiment(tiny.config(), variants), workdir=tmp_path)
    assert [row["status"] for row in results.rows] == ["diverged", "collapsed", "failed", "ok"]
    assert results.rows[0]["test_accuracy"] is None
    assert results.of("blind") == []
    assert len((tmp_path / "exploding/seed_0/metrics.jsonl").read_text().splitlines()) == 1
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("1 diverged", "1 collapsed", "1 failed", "withheld"))


def test_weighted_views_average_their_logits_and_may_differ_in_size(tmp_path):
    def views(images):
        return [(images, 3), (1 - images, 1), (images[:, :2], 4)]

    row = tiny.train(tmp_path, preprocess="none", test_transforms={"views": views})
    dense, data = tiny.saved_state(tmp_path)["variables"]["params"]["dense"], tiny.arrays()
    mixed = sum(weight / 8 * view.mean((1, 2)) for view, weight in views(data["x_test"] / 255))
    chances = softmax(mixed @ dense["kernel"] + dense["bias"])[np.arange(18), data["y_test"]]
    assert row["test_views_loss"] == pytest.approx(-np.log(chances).mean(), rel=1e-5)


@pytest.mark.parametrize("transform", [lambda x: [x, x], lambda x: [], lambda x: [(x, 0)]])
def test_views_need_weights(tmp_path, transform):
    with pytest.raises(UserError, match=r"'views' must give images, or a list of \(images, weight"):
        tiny.train(tmp_path, test_transforms={"views": transform})


def test_further_seeds_do_not_trace_a_users_model_again(tmp_path):
    traces = Counter()

    def count(call, args, kwargs, context):
        traces[seeds] += 1
        return call(*args, **kwargs)

    for seeds in (1, 3):
        with nn.intercept_methods(count):
            tiny.run(Experiment(tiny.config()), seeds=seeds, workdir=tmp_path / str(seeds))
    assert traces[1] == traces[3] > 0
    assert (tmp_path / "3/base/seed_2/model.py").exists()


def test_a_search_that_failed_fails_its_trials_and_is_made_again(tmp_path, monkeypatch):
    searching, advance = {"optimizer": Optimizer("sgd", (0.01, 0.1))}, Trainer.advance

    def fail_at_one_rate(trainer, state):
        assert trainer.config.optimizer.learning_rate != 0.1
        return advance(trainer, state)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "advance", fail_at_one_rate)
        assert "search for a learning rate failed" in tiny.train(tmp_path, **searching)["problem"]
    assert tiny.train(tmp_path, **searching)["learning_rate"] == 0.1
