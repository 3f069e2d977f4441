"""Each model is stored, its files are deleted, and what is loaded must give the same logits."""

import linecache
import platform
import shutil
import sys
import textwrap
import types

import jax
import numpy as np
import pytest
from absl import flags

from cnnlab import Config, Experiment, UserError, models, ops
from cnnlab.files import write_atomically
from cnnlab.layers import DOWNSAMPLERS
from cnnlab.study.experiment import override
from cnnlab.study.identity import identify
from cnnlab.study.loading import load_experiment
from cnnlab.study.stored_model import load_model, model_files, shapes_of_variables
from cnnlab.training.defaults import filled_in
from tests import tiny

IMAGES = np.random.default_rng(0).standard_normal((2, 8, 8, 3), np.float32)
OPENING = """
import dataclasses, enum, functools, pathlib
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np
import cnnlab
from tests import tiny
SET = {}
"""
CLOSING = """
pathlib.Path(__file__).with_name("training data").read_text()
experiment = cnnlab.Experiment(tiny.config(), {"base": {"model": model, **SET}})
"""
NEIGHBOUR = """
import flax.linen as nn
GAIN = 3.0
class Stem(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Conv(4, (3, 3))(x) * GAIN
"""
HALVE = """
@cnnlab.layers.register_downsampler("halve")
class Halve(cnnlab.layers.Downsampler):
    def reduce(self, x, window, train):
        return window.slide(cnnlab.ops.max_pool, x) * {factor}
model = cnnlab.models.create("convnet", width=0.1, convs=1, dense=0)
SET = {{"model.downsample": "halve, avg"}}
"""
AS_SOURCE = {
    "constants and helpers": """
        x = object()  # only shares its name with a local
        SCALES = np.array([1.0, 2.0, 3.0])
        dense = functools.partial(nn.Dense, kernel_init=nn.initializers.normal(0.5))
        class Mode(enum.Enum):
            PLAIN, SQUARED = 1, 2
        @dataclasses.dataclass(frozen=True)
        class Settings:
            mode: Mode = Mode.PLAIN
        @jax.jit
        def pooled(x, power=2):
            return (x**power).mean((1, 2))
        class Mine(nn.Module):
            settings: Settings
            act: object = nn.relu
            num_classes: int = 0
            @nn.compact
            def __call__(self, x):
                x = pooled(x * SCALES) if self.settings.mode is Mode.SQUARED else x[:, 0, 0]
                return dense(self.num_classes)(self.act(x))
        model, SET = Mine(Settings(Mode.SQUARED)), {"model.act": nn.gelu}
    """,
    "neighbours": """
        import blocks
        class Mine(nn.Module):
            @nn.compact
            def __call__(self, x):
                from blocks import GAIN
                return nn.Dense(3)(blocks.Stem()(x).mean((1, 2))) + GAIN
        model = Mine()
    """,
    "lambdas and closures": """
        from blocks import Stem
        def scaled(by):
            return lambda x: x * by
        steps = [Stem(), lambda x: x + 1, lambda x: x.mean((1, 2)), scaled(5), nn.Dense(3)]
        model = nn.Sequential(steps)
    """,
    "a subclass of ours": """
        class Shallow(type(cnnlab.models.create("convnet"))):
            convs: int = 1
        model = Shallow(width=0.1)
    """,
    "a registered downsampler": HALVE.format(factor=0.5),
}
AS_PICKLE = {
    "an object of the user's": HALVE.format(factor=0.5)
    + textwrap.dedent("""
        from blocks import Stem
        class Offset:
            def __init__(self, by):
                self.by = by
            def __call__(self, x):
                return x + self.by
        rest = model.clone(downsample="halve", num_classes=3)
        model, SET = nn.Sequential([Stem(), Offset(2.0), rest]), {}
    """),
    "a class changed after its definition": """
        class Mine(nn.Module):
            gain = 1.0
            @nn.compact
            def __call__(self, x):
                return nn.Dense(3)(x.mean((1, 2))) * self.gain
        Mine.gain = 7.0
        model = Mine()
    """,
}


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(DOWNSAMPLERS)
    yield
    DOWNSAMPLERS.clear()
    DOWNSAMPLERS.update(before)


def logits(model):
    draw, shapes = np.random.default_rng(0).standard_normal, shapes_of_variables(model, (8, 8, 3))
    variables = jax.tree.map(lambda leaf: draw(leaf.shape, np.float32), shapes)
    with ops.stock(True):
        return jax.jit(model.apply)(variables, IMAGES)


def stored(experiment, trial):
    """The trial's record, and the logits that its model gives."""
    config = override(experiment.base, experiment.variants["base"])
    config = filled_in(config, config.dataset)
    trial.mkdir()
    for name, content in model_files(config, config.dataset.image_shape).items():
        write_atomically(trial / name, content)
    record = {"config": identify(config).values, "versions": {"python": platform.python_version()}}
    return record, logits(config.model)


def stored_and_deleted(code, trial):
    home = trial.with_name(f"home of {trial.name}")
    home.mkdir()
    (home / "mine.py").write_text(OPENING + textwrap.dedent(code) + CLOSING)
    (home / "blocks.py").write_text(NEIGHBOUR)
    (home / "training data").touch()
    record, expected = stored(load_experiment(home / "mine.py"), trial)
    shutil.rmtree(home)
    for name in ("blocks", "cnnlab_experiment_mine"):
        sys.modules.pop(name, None)
    DOWNSAMPLERS.pop("halve", None)
    return record, expected


@pytest.mark.parametrize("case", [*AS_SOURCE, *AS_PICKLE])
def test_a_users_model_loads_without_its_files_or_data(tmp_path, case):
    trial = tmp_path / "trial"
    record, expected = stored_and_deleted((AS_SOURCE | AS_PICKLE)[case], trial)
    kept = "model.py" if case in AS_SOURCE else "model.pickle"
    assert [path.name for path in trial.glob("model.*")] == [kept]
    np.testing.assert_array_equal(logits(load_model(trial, record)), expected)


def test_only_the_parts_of_an_object_that_the_model_reads_are_stored(tmp_path, monkeypatch):
    code = """
        import argparse, os
        from os import environ
        args = argparse.Namespace(width=4, token="SECRET", out=pathlib.Path("runs"))
        settings = {"act": nn.tanh, "sizes": [2, -3], "key": "SECRET"}
        data = cnnlab.data.from_arrays(**tiny.arrays(), name="SECRET")
        def shifted(x, args):
            return x + args.shape[0] + ("ABSENT" in environ)
        class Mine(nn.Module):
            @nn.compact
            def __call__(self, x):
                x = settings["act"](nn.Dense(args.width)(x)) * settings["sizes"][-1] ** 2
                x = x * float(os.environ.get("GAIN", 1)) * settings.get("other", 5)
                return nn.Dense(len(data.class_names))(shifted(x, x).mean((1, 2)))
        model = Mine()
    """
    monkeypatch.setenv("GAIN", "3")
    monkeypatch.setenv("TOKEN", "SECRET")
    record, expected = stored_and_deleted(code, tmp_path / "trial")
    monkeypatch.delenv("GAIN")
    assert "SECRET" not in (tmp_path / "trial/model.py").read_text()
    np.testing.assert_array_equal(logits(load_model(tmp_path / "trial", record)), expected)


def test_a_flag_keeps_the_value_that_it_had_in_training(tmp_path, monkeypatch):
    code = """
        from absl import flags
        FLAGS = flags.FLAGS
        model = nn.Sequential([lambda x: x * FLAGS.gain, tiny.Linear(3)])
    """
    monkeypatch.setattr(flags, "FLAGS", flags.FlagValues())
    flags.DEFINE_float("gain", 1.0, "", flag_values=flags.FLAGS)
    flags.FLAGS(["train.py", "--gain=3"])
    record, expected = stored_and_deleted(code, tmp_path / "trial")
    flags.FLAGS.gain = 1.0
    np.testing.assert_array_equal(logits(load_model(tmp_path / "trial", record)), expected)


def test_two_trials_keep_their_own_downsamplers_of_one_name(tmp_path):
    trials = {tmp_path / str(factor): HALVE.format(factor=factor) for factor in (0.5, 4.0)}
    records, expected = zip(*map(stored_and_deleted, trials.values(), trials), strict=True)
    loaded = list(map(load_model, trials, records))
    np.testing.assert_array_equal(list(map(logits, loaded)), expected)
    assert not np.allclose(*expected)
    assert "halve" not in DOWNSAMPLERS


def test_a_notebooks_model_is_stored_as_source(tmp_path, monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for name, cell in {"<cell 1>": NEIGHBOUR, "<cell 2>": "GAIN = 8.0"}.items():
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), vars(notebook))
    model = notebook.nn.Sequential([notebook.Stem(), tiny.Linear(3)])
    record, expected = stored(Experiment(tiny.config(model=model)), tmp_path / "trial")
    assert "GAIN = 8.0" in (tmp_path / "trial/model.py").read_text()
    np.testing.assert_array_equal(logits(load_model(tmp_path / "trial", record)), expected)


@pytest.mark.parametrize("name", models.names())
def test_our_models_need_only_their_config(tmp_path, name):
    model = models.create(name, width=0.5, num_classes=7, norm="group")
    assert load_model(tmp_path, {"config": identify(Config(model)).values}) == model


def test_our_models_store_no_code(tmp_path):
    model = models.create("convnet", width=0.1, downsample=("blur", "max"))
    stored(Experiment(tiny.config(model=model)), tmp_path / "trial")
    assert not any((tmp_path / "trial").iterdir())


def test_a_pickle_of_another_python_is_refused(tmp_path):
    (tmp_path / "model.pickle").touch()
    with pytest.raises(UserError, match=r"Python 3\.2\.1"):
        load_model(tmp_path, {"versions": {"python": "3.2.1"}})


def test_a_model_that_cannot_be_stored_is_only_a_warning(tmp_path, caplog):
    code = """
        UNPICKLABLE = (number for number in [1])
        model = nn.Sequential([lambda x: x * bool(UNPICKLABLE), tiny.Linear(3)])
    """
    record, _ = stored_and_deleted(code, tmp_path / "trial")
    assert "cannot be loaded later" in caplog.text
    with pytest.raises(UserError, match=r"has no model\.py"):
        load_model(tmp_path / "trial", record)
