"""The shipped experiments are short, documented, and make a plan at every size."""

from pathlib import Path

import pytest

from cnnlab.layers import DOWNSAMPLERS
from cnnlab.study.catalogue import shipped
from cnnlab.study.experiment import override
from cnnlab.study.loading import load_experiment
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request

PAGE = (Path(__file__).parents[2] / "docs/shipped-experiments.md").read_text("utf-8")
ABLATIONS = [name for name in shipped() if name != "baseline"]


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation(name):
    assert len(shipped()[name].read_text().splitlines()) <= 50
    assert f"`{name}`" in PAGE
    experiment = load_experiment(name)
    assert list(experiment.presets)[:2] == ["quick", "standard"]
    assert "demonstration" in experiment.presets["quick"].note
    for preset in experiment.presets.values():
        configs = [
            override(experiment.base, preset.overrides, v) for v in experiment.variants.values()
        ]
        assert all(configs.count(config) == 1 for config in configs)
    last = list(experiment.variants)[-1:]
    assert make_plan(Request(experiment, variants=(*last,))).seeds >= 3


def test_downsampling_has_every_method():
    assert {*load_experiment("downsampling").factors["downsampler"]} == {
        name
        for name, kind in DOWNSAMPLERS.items()
        if getattr(kind, "func", kind).__module__.startswith("cnnlab.")
    }
