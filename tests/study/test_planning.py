"""What planning reads, and how it words a config."""

from functools import partial

import pytest

from cnnlab import Experiment, Optimizer, muon
from cnnlab.data import Shift
from cnnlab.models.weights import sources
from cnnlab.study.canonical import canonical
from cnnlab.study.identity import identify
from cnnlab.study.notation import readable
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from tests import tiny
from tests.models.test_weights import TINY, saved, state_dict

GROUPS = {"*/bias": {"learning_rate": 1, "momentum": 0.5}, "dense/*": {"learning_rate": 2}}


def test_more_variants_do_not_read_pretrained_weights_more_often(tmp_path, monkeypatch):
    reads, read = [], sources._read_tensors
    monkeypatch.setattr(sources, "_read_tensors", lambda path: reads.append(path) or read(path))
    overrides = {"pretrained": saved(tmp_path, state_dict()), "image_size": 16}

    def count(variants):
        reads.clear()
        make_plan(Request(Experiment(tiny.config(model=TINY), variants), overrides=overrides))
        return len(reads)

    assert count({"a": {}, "b": {"pretrained.freeze": True}}) == count({"a": {}})


@pytest.mark.parametrize(
    "value, text",
    [
        (("flip", Shift(2)), "[flip, Shift(pixels=2)]"),
        (partial(muon, iterations=3), "partial(muon, iterations=3)"),
        (Shift(2).__call__, "Shift(pixels=2).__call__"),
        ({"a": {"b": None}}, "{a: {b: None}}"),
    ],
)
def test_a_stored_value_reads_much_as_it_was_typed(value, text):
    assert readable(canonical(value)) == text


def test_the_opening_gives_an_augmentations_settings(capsys):
    def dim(key, image):
        return image / 2

    tiny.run(Experiment(tiny.config(augment=("flip", Shift(2), dim))), dry_run=True)
    assert "augment=flip,Shift(pixels=2),dim\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    "groups, change",
    [
        (GROUPS | {"dense/*": {"learning_rate": 3}}, "dense/*: learning_rate: was 2, is now 3"),
        ({"*/bias": GROUPS["*/bias"]}, "dense/*: was {learning_rate: 2}, is now unset"),
        (
            dict(reversed(GROUPS.items())),
            "was in the order [*/bias, dense/*], is now [dense/*, */bias]",
        ),
    ],
)
def test_a_change_to_the_optimizers_groups_is_found_and_named(groups, change):
    old, new = (identify(tiny.config(optimizer=Optimizer(groups=g))) for g in (GROUPS, groups))
    assert new.differences(old.values) == [f"optimizer.groups: {change}"]
