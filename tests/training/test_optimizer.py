from functools import partial

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cnnlab import Optimizer, UserError, muon

SCHEDULES = ["constant", "step", "cosine", "one_cycle"]


def descend(optimizer, params, gradients):
    rule = optimizer.build(len(gradients))
    state = rule.init(params)
    for gradient in gradients:
        updates, state = rule.update(gradient, state, params)
        params = optax.apply_updates(params, updates)
    return params


def test_cosine_with_warmup():
    rate = Optimizer("sgd", 1.0, schedule="cosine", warmup=0.1).rates(100)
    rates = [float(rate(step)) for step in range(101)]
    assert np.argmax(rates) == 10
    assert rates[0] > 0
    assert [rates[10], rates[55], rates[100]] == pytest.approx([1, 0.5, 0], abs=1e-6)


def test_one_cycle_is_a_triangle():
    rate = Optimizer("sgd", 2.0, schedule="one_cycle").rates(100)
    assert [rate(step) for step in (12, 25, 70, 100)] == pytest.approx([1, 2, 0.8, 0], abs=1e-6)


@pytest.mark.parametrize("warmup", [None, 0.1])
def test_steps_fall_at_the_papers_epochs(warmup):
    milestones = (200 / 350, 250 / 350, 300 / 350)
    rate = Optimizer("sgd", 1.0, schedule="step", milestones=milestones, warmup=warmup).rates(350)
    rates = [rate(jnp.int32(step)) for step in (199, 200, 249, 250, 300)]
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01, 0.001])


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("steps", [1, 2, 3])
@pytest.mark.parametrize("warmup", [None, 0.9])
def test_every_step_of_a_very_short_run_has_a_usable_rate(schedule, steps, warmup):
    rate = Optimizer("sgd", 0.5, schedule=schedule, warmup=warmup).rates(steps)
    assert all(0 < rate(jnp.int32(step)) <= 0.5 for step in range(steps))


@pytest.mark.parametrize("name", ["sgd", "adamw", optax.lion, optax.rmsprop])
def test_weight_decay_shrinks_kernels_only(name):
    params = {"kernel": jnp.ones((3, 3)), "bias": jnp.ones((3, 3)), "scale": jnp.ones(3)}
    zeros = optax.tree.zeros_like(params)
    after = descend(Optimizer(name, 0.1, weight_decay=0.1), params, [zeros])
    assert (after["kernel"] < 1).all()
    assert (after["bias"] == 1).all()
    assert (after["scale"] == 1).all()


@pytest.mark.parametrize("nesterov", [False, True])
def test_sgd_follows_the_textbook(nesterov):
    weight, velocity, gradients = 1.0, 0.0, [0.5, -1.0, 2.0]
    for gradient in gradients:
        gradient += 0.01 * weight
        velocity = 0.8 * velocity + gradient
        weight -= 0.1 * (gradient + 0.8 * velocity if nesterov else velocity)
    sgd = Optimizer("sgd", 0.1, 0.8, nesterov, weight_decay=0.01, schedule="constant")
    after = descend(sgd, {"w": jnp.ones((1, 1))}, [{"w": jnp.full((1, 1), g)} for g in gradients])
    assert after["w"].item() == pytest.approx(weight)


def test_adamw_decays_apart_from_the_gradient():
    adamw = Optimizer("adamw", 0.1, weight_decay=0.5)
    after = descend(adamw, {"w": jnp.ones((1, 1))}, [{"w": jnp.full((1, 1), 30.0)}])
    assert after["w"].item() == pytest.approx(1 - 0.1 * (1 + 0.5), rel=1e-5)


def test_a_weight_decay_inside_the_users_rule_stays():
    rule = Optimizer(partial(optax.adamw, weight_decay=0.5), 0.1)
    after = descend(rule, {"w": jnp.ones((1, 1))}, [{"w": jnp.zeros((1, 1))}])
    assert after["w"].item() == pytest.approx(0.95)


@pytest.mark.parametrize(
    "optimizer", [partial(Optimizer, "sgd", 1.0), partial(Optimizer, optax.sgd(1))]
)
def test_clipping_is_by_the_norm_of_all_gradients(optimizer):
    zeros = {"a": jnp.zeros(1), "b": jnp.zeros(1)}
    after = descend(optimizer(clip_norm=1), zeros, [{"a": jnp.full(1, 3.0), "b": jnp.full(1, 4.0)}])
    assert [after["a"].item(), after["b"].item()] == pytest.approx([-0.6, -0.8])


def test_a_setting_that_a_finished_transformation_would_ignore_is_an_error():
    with pytest.raises(UserError, match="learning_rate would have no effect"):
        Optimizer(optax.adam(1e-3), learning_rate=0.1)
    with pytest.raises(UserError, match="momentum would have no effect"):
        Optimizer(optax.lion, momentum=0.9)


def test_momentum_reaches_a_users_rule_that_takes_it():
    rule = Optimizer(optax.sgd, 1.0, momentum=0.9, schedule="constant")
    after = descend(rule, {"w": jnp.zeros(1)}, [{"w": jnp.ones(1)}] * 2)
    assert after["w"].item() == pytest.approx(-2.9)


def ones():
    return {
        "conv": {"kernel": jnp.ones((1, 1)), "bias": jnp.ones(1)},
        "head": {"bias": jnp.ones(1)},
    }


def test_a_group_changes_what_it_names_and_inherits_the_rest():
    groups = {"head/*": {"learning_rate": 0}, "*/bias": {"learning_rate": 0.2, "weight_decay": 1}}
    sgd = Optimizer("sgd", 0.1, momentum=0.0, schedule="one_cycle", warmup=0.0, groups=groups)
    after = descend(sgd, ones(), [ones(), ones()])  # at the full rate, then at half of it
    assert after["conv"]["kernel"].item() == pytest.approx(1 - 0.1 - 0.05)
    assert after["conv"]["bias"].item() == pytest.approx(0.6 - 0.1 * (1 + 0.6))
    assert after["head"]["bias"].item() == 1


def test_an_inherited_weight_decay_still_spares_biases():
    sgd = Optimizer("sgd", 0.1, weight_decay=1, groups={"conv/*": {"learning_rate": 0.5}})
    after = descend(sgd, ones(), [optax.tree.zeros_like(ones())])["conv"]
    assert (after["kernel"].item(), after["bias"].item()) == (0.5, 1)


def test_muon_decays_a_bias_only_if_its_group_says_so():
    rule = Optimizer(muon, 0.1, weight_decay=1, groups={"head/*": {"weight_decay": 5}})
    after = descend(rule, ones(), [optax.tree.zeros_like(ones())])
    assert after["conv"]["kernel"].item() == pytest.approx(0.9)
    assert (after["conv"]["bias"].item(), after["head"]["bias"].item()) == (1, 0.5)


@pytest.mark.parametrize("frozen", [{"learning_rate": 0}, {"name": optax.set_to_zero()}])
def test_a_frozen_group_is_not_even_rescaled(frozen):
    rule = Optimizer(partial(muon, unit_filters=True), 0.1, 0.6, groups={"conv/*": frozen})
    after = descend(rule, optax.tree.scale(3, ones()), [ones()])
    assert after["conv"]["kernel"].item() == 3 > after["head"]["bias"].item()


def test_groups_are_clipped_together():
    sgd = Optimizer("sgd", 1.0, clip_norm=3**0.5 / 2, groups={"head/*": {"learning_rate": 2}})
    after = descend(sgd, ones(), [ones()])
    assert [after[name]["bias"].item() for name in after] == pytest.approx([0.5, 0], abs=1e-6)


@pytest.mark.parametrize(
    "groups, message",
    [
        ({"bias": {"momentum": 0}}, "'bias' gets no parameter.*such as 'conv/bias'"),
        ({"*": {}, "head/*": {}}, "'head/\\*' gets no parameter.*first group"),
        ({"": {}}, "pattern must not be empty"),
        ({"*": {"lr": 1}}, "group '\\*'.*Did you mean 'optimizer.learning_rate'"),
        ({"*": {"learning_rate": -1}}, "group '\\*'.*0 or more"),
        ({"*": {"learning_rate": (1, 2)}}, "own learning_rate can be searched"),
        ({"*": {"clip_norm": 1}}, "for the whole optimizer"),
        ({"*": 0.1}, "optimizer.groups must be a dict"),
    ],
)
def test_a_mistaken_group_is_an_error(groups, message):
    with pytest.raises(UserError, match=message):
        descend(Optimizer(groups=groups), ones(), [ones()])


@pytest.mark.parametrize("unit_filters", [False, True])
def test_muon_steps_a_convolution_along_its_gradients_singular_vectors(unit_filters):
    kernel, gradient = np.random.default_rng(0).standard_normal((2, 3, 3, 2, 4), np.float32)
    rule = Optimizer(partial(muon, iterations=3, unit_filters=unit_filters), 0.1)
    after = descend(
        rule,
        {"kernel": kernel, "bias": np.ones(4)},
        [{"kernel": gradient, "bias": np.full(4, 7.0)}],
    )

    left, values, right = np.linalg.svd(gradient.reshape(18, 4), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    start = kernel * (2 / np.linalg.norm(kernel) if unit_filters else 1)
    expected = start - 0.1 * (left * values @ right).reshape(kernel.shape)
    np.testing.assert_allclose(after["kernel"], expected, atol=1e-5)
    np.testing.assert_allclose(after["bias"], 0.9, atol=1e-4)  # Adam's first step is the rate
