import dataclasses
import shlex
from typing import Any

import flax.linen as nn
import pytest

from cnnlab import Config, Experiment, Optimizer, Preset, UserError
from cnnlab.cli.parsing import parse_overrides
from cnnlab.models import create
from cnnlab.study.experiment import override
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from tests import tiny

BASE = Config(create("cnn_c"))


def test_the_order_is_base_preset_variant_command_line():
    experiment = Experiment(
        tiny.config(epochs=1, batch_size=4, label_smoothing=0.1, train_examples=6),
        variants={"v": {"label_smoothing": 0.3, "train_examples": 12}},
        presets={"p": {"batch_size": 8, "label_smoothing": 0.2, "train_examples": 9}},
    )
    config = (
        make_plan(Request(experiment, None, None, None, {"train_examples": 15}))
        .variants["v"]
        .config
    )
    settings = config.epochs, config.batch_size, config.label_smoothing, config.train_examples
    assert settings == (1, 8, 0.3, 15)


def test_a_variant_that_names_a_model_keeps_the_presets_width():
    config = override(BASE, {"model.width": 0.25}, {"model": "all_cnn_a"})
    assert config.model == create("all_cnn_a", width=0.25)


def test_a_whole_optimizer_replaces_earlier_fields_and_takes_later_ones():
    layers = {"optimizer.learning_rate": 9}, {"optimizer": Optimizer("adamw")}
    config = override(BASE, *layers, {"optimizer.weight_decay": 0.1})
    assert config.optimizer == Optimizer("adamw", weight_decay=0.1)


@pytest.mark.parametrize(
    "assignment, value",
    [
        ("epochs=3", 3.0),
        ("optimizer.learning_rate=1e-3", 0.001),
        ("optimizer.nesterov=true", True),
        ("optimizer.nesterov=False", False),
        ("optimizer.milestones=0.2,0.4", (0.2, 0.4)),
        ("optimizer.milestones=0.2", (0.2,)),
        ("model.norm=batch", "batch"),
        ("model.norm=none", None),
        ("preprocess=None", "none"),
        ("augment=flip", ("flip",)),
        ("augment=flip, shift", ("flip", "shift")),
        ("augment=[flip,shift]", ("flip", "shift")),
        ("augment=none", ()),
        ("dataset=2024,a=b.npz", "2024,a=b.npz"),
        ("dataset=none", "none"),
    ],
)
def test_values_as_typed(assignment, value):
    found = override(BASE, parse_overrides([assignment]))
    for name in assignment.split("=")[0].split("."):
        found = getattr(found, name)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "assignment",
    ["optimizer.groups={'*/bias': {'learning_rate': 2}}", "model.stages=[[1, 2], [3, 4]]"],
)
def test_the_stored_command_keeps_dicts_and_nested_lists(assignment):
    command = Request("baseline", overrides=parse_overrides([assignment])).command(seeds=1)
    assert shlex.split(command)[-2:] == ["--set", assignment]


def test_configs_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        BASE.epochs = 1
    with pytest.raises(TypeError):
        BASE.metrics["late"] = len


def test_steps_follow_the_overrides():
    plan = make_plan(
        Request(Experiment(tiny.config()), None, None, None, {"epochs": 2.5, "batch_size": 12})
    )
    assert plan.variants["base"].steps() == 10


def test_the_command_line_may_not_make_two_variants_the_same():
    experiment = Experiment(tiny.config(), {"short": {"epochs": 1}, "long": {"epochs": 2}})
    with pytest.raises(UserError, match="epochs makes the variants 'short' and 'long' the same"):
        tiny.run(experiment, overrides={"epochs": 3})
    assert tiny.run(experiment, overrides={"epochs": 3}, variants="long", dry_run=True).rows


def test_seeds_come_from_the_command_line_then_the_preset_then_the_experiment():
    presets = {"two": Preset(seeds=2), "plain": {}}
    experiment = Experiment(tiny.config(), seeds=4, presets=presets)
    asked = [("two", 3), ("two", None), ("plain", None)]
    assert [make_plan(Request(experiment, name, None, n, {})).seeds for name, n in asked] == [
        3,
        2,
        4,
    ]


class Loose(nn.Module):
    skip: Any = True
    groups: int = 2

    def __post_init__(self):
        assert self.groups % 2 == 0, "groups must be even"
        super().__post_init__()


def test_false_is_false_in_an_untyped_field():
    assert override(Config(Loose()), parse_overrides(["model.skip=false"])).model.skip is False


def test_a_users_own_check_of_a_field_becomes_a_message():
    with pytest.raises(UserError, match=r"Cannot set model\.groups: .*must be even"):
        override(Config(Loose()), {"model.groups": 3})
