import csv
import json
import shutil

import numpy as np
import optax
import pytest

import cnnlab
from cnnlab import Experiment, UserError
from cnnlab.study.loading import load_experiment
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training import devices
from tests import tiny

PAIR = {"a": {}, "b": {"label_smoothing": 0.1}}

OWN_FILE = '''"""Does my own idea work?"""
import argparse
from functools import partial
import flax.linen as nn
import jax
import jax.numpy as jnp
from cnnlab import Config, Experiment, ops
from cnnlab.layers import Downsampler, downsampler, register_downsampler

POWER = 2
ARGUMENTS = argparse.Namespace(gain=1.0)

def squash(x):
    return jnp.tanh(x)

@register_downsampler("mine")
class Halve(Downsampler):
    def reduce(self, x, window, train):
        return window.slide(ops.avg_pool, x)

@jax.custom_vjp
def through(x):
    return x

through.defvjp(lambda x: (x, None), lambda _, g: (1 * g,))
scaled = jax.vmap(partial(jnp.clip, max=9))

class Inner(nn.Module):
    features: int = 5
    _SHIFT = 0.5

    @nn.compact
    def __call__(self, x):
        x = downsampler("mine")(x) * ARGUMENTS.gain
        return scaled(through(nn.Dense(self.features)(x))) + self._SHIFT

class Mine(nn.Module):
    num_classes: int = 1

    @nn.compact
    def __call__(self, images):
        return nn.Dense(self.num_classes)(squash(Inner()(images)).mean((1, 2)))

def loss(logits, targets):
    return (jnp.abs(logits - targets) ** POWER).sum(-1)

metrics = {"high": lambda logits, labels: logits.max(-1), "low": lambda z, labels: z.min(-1)}
experiment = Experiment(Config(Mine(), loss=loss, metrics=metrics, epochs=1))
'''


def run(variants=PAIR, **options):
    return tiny.run(Experiment(tiny.config(), variants), **options)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def csv_rows(workdir):
    return list(csv.DictReader((workdir / "results.csv").read_text().splitlines()))


def test_the_layout_and_the_columns():
    workdir = run().workdir
    stored = json.loads((workdir / "b/seed_0/config.json").read_text())
    assert stored["config"]["label_smoothing"] == 0.1
    assert {"format_version", "versions", "devices", "data"} <= stored.keys()
    row = csv_rows(workdir)[0]
    assert (row["variant"], row["seed"], row["status"]) == ("a", "0", "ok")
    assert (row["params"], row["macs"], row["test_examples"]) == ("12", "9", "18")
    timings = ("compile_seconds", "train_seconds", "images_per_second")
    assert all(float(row[column]) > 0 for column in ("test_accuracy", "test_loss", *timings))


def test_more_seeds_and_variants_train_only_what_is_new():
    first = run({"a": {}})
    before = snapshot(first.workdir / "a/seed_0")
    second = run(seeds=2)
    assert second.workdir == first.workdir
    assert snapshot(first.workdir / "a/seed_0") == before
    assert len(run(variants={"b": PAIR["b"]}).rows) == 1
    assert len(csv_rows(first.workdir)) == 4


def test_variants_share_initial_weights_and_example_order():
    results = run({"a": {}, "also_a": {}}, seeds=2)
    assert results.of("a", "test_loss") == results.of("also_a", "test_loss")


@pytest.mark.parametrize(
    "change, key",
    [
        ({"overrides": {"epochs": 3}}, r"epochs: was 2.0, is now 3.0"),
        (
            {"overrides": {"optimizer.nesterov": True}, "variants": {"new": {}}},
            "optimizer.nesterov",
        ),
        ({"variants": {"b": {"label_smoothing": 0.2}}, "seeds": 2}, "label_smoothing: was 0.1"),
        ({"variants": {"b": {}}}, "label_smoothing: was 0.1, is now 0.0"),
        ({"dataset": cnnlab.data.from_arrays(**tiny.arrays(seed=1))}, "dataset: was"),
    ],
)
def test_a_different_config_is_never_mixed_in(change, key):
    workdir = run().workdir
    before = snapshot(workdir)
    with pytest.raises(UserError, match=key):
        run(workdir=workdir, **change)
    assert run(**change, dry_run=True).workdir != workdir
    assert snapshot(workdir) == before


def test_an_edited_variant_is_noticed_though_it_is_not_chosen():
    workdir = run().workdir
    edited = Experiment(tiny.config(), {"a": {"epochs": 1}, "new": {}})
    with pytest.raises(UserError, match=r"is now 1\.0 \(variant 'a'\)"):
        tiny.run(edited, variants="new", workdir=workdir)


def test_other_spellings_of_a_models_field_are_the_same_study():
    def folder(**fields):
        overrides = {f"model.{field}": value for field, value in fields.items()}
        return tiny.run("baseline", overrides=overrides, dry_run=True).workdir

    assert folder(width=1, norm="none") == folder(width=1.0, norm=None) != folder(width=2)


def test_data_counts_by_content_and_not_by_path(tmp_path):
    np.savez(tmp_path / "one.npz", **tiny.arrays())
    workdir = run({"a": {}}, dataset=tmp_path / "one.npz").workdir
    moved = shutil.move(tmp_path / "one.npz", tmp_path / "two.npz")
    assert run({"a": {}}, dataset=moved, dry_run=True).workdir == workdir


@pytest.mark.parametrize(
    "old, new, keys",
    [
        ("POWER = 2", "# A remark\n\n\nPOWER = 2", []),
        ("def squash(x):", 'def squash(x: float):\n    """Bounded."""', []),
        ("POWER = 2", "POWER = 3", ["loss"]),
        ("jnp.tanh", "jnp.sin", ["model"]),
        (".mean((1, 2))", ".max((1, 2))", ["model"]),
        ("features: int = 5", "features: int = 6", ["model"]),
        ("_SHIFT = 0.5", "_SHIFT = 0.6", ["model"]),
        ("ops.avg_pool", "ops.max_pool", ["model"]),
        ("gain=1.0", "gain=2.0", ["model"]),
        ("1 * g", "2 * g", ["model"]),
        ("max=9", "max=8", ["model"]),
        ("logits.max", "logits.sum", ["metrics"]),
        ("z.min", "z.sum", ["metrics"]),
    ],
)
def test_a_users_code_counts_but_its_comments_and_place_do_not(tmp_path, old, new, keys):
    def identity(name, source):
        (tmp_path / name).write_text(source)
        return make_plan(Request(load_experiment(tmp_path / name))).base

    before, after = identity("one.py", OWN_FILE), identity("two.py", OWN_FILE.replace(old, new))
    assert [line.split(":")[0] for line in after.differences(before.values)] == keys


def test_each_experiment_gets_its_own_neighbours(tmp_path):
    for epochs in (1, 2):
        (tmp_path / str(epochs)).mkdir()
        (tmp_path / f"{epochs}/settings.py").write_text(f"EPOCHS = {epochs}")
        (tmp_path / f"{epochs}/mine.py").write_text(
            "from cnnlab import *\nfrom settings import EPOCHS\n"
            "experiment = Experiment(Config('lenet5', epochs=EPOCHS))"
        )
        assert load_experiment(tmp_path / f"{epochs}/mine.py").base.epochs == epochs


@pytest.mark.parametrize(
    "make",
    [
        lambda rate: optax.chain(optax.clip(1), optax.adam(optax.cosine_decay_schedule(rate, 9))),
        lambda rate: optax.MultiSteps(optax.sgd(rate), 2).gradient_transformation(),
    ],
)
def test_a_users_optax_transformation_counts_by_its_settings(make):
    def folder(rate):
        return run(overrides={"optimizer": make(rate)}, dry_run=True).workdir

    assert folder(0.1) == folder(0.1) != folder(0.2)


def test_a_users_file_resumes_in_a_new_process_and_is_stored(tmp_path, python):
    (tmp_path / "my idea.py").write_text(OWN_FILE, encoding="utf-8-sig", newline="\r\n")
    results = tiny.run(tmp_path / "my idea.py")
    assert (results.workdir / "base/seed_0/experiment.py").read_text() == OWN_FILE
    again = python(
        "-c", "import cnnlab; cnnlab.run('my idea.py', report=False)", cwd=tmp_path
    ).stdout
    assert "Does my own idea work?" in again
    assert "1 finished already" in again


def test_a_study_keeps_its_dtype_and_compares_speed_on_one_hardware(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "default_dtype", lambda: "bfloat16")
        patch.setattr(devices, "hardware", lambda: "1 x Accelerator")
        first = run({"a": {}}, seeds=2)
    capsys.readouterr()
    second = run(variants={"a": {}, "b": PAIR["b"], "c": {"epochs": 1}}, seeds=2)
    assert second.workdir == first.workdir
    assert {row["dtype"] for row in second.rows} == {"bfloat16"}
    printed = capsys.readouterr().out.splitlines()
    speeds = [line.split()[-1] for line in printed if line[:2] in ("a ", "b ") and " ok " in line]
    assert [speed == "-" for speed in speeds] == [True, False]
    assert any("different hardware" in line for line in printed)


def test_any_variant_name_stays_text_and_inside_the_workdir(tmp_path, capsys):
    names = ["../up", "[bold]x:smile:", "=1+1", "results.csv", "Report"]
    run({name: {} for name in names}, workdir=tmp_path / "study")
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
    assert [row["variant"] for row in csv_rows(tmp_path / "study")] == [
        *names[:2],
        "'=1+1",
        *names[3:],
    ]
    printed = capsys.readouterr().out
    assert all(f"\n{name} " in printed for name in names)


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("precious")
    with pytest.raises(UserError, match="but no study"):
        run(workdir=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "precious"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "study.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade cnnlab"):
        run(workdir=tmp_path)


def test_a_field_that_a_later_version_adds_does_not_orphan_a_study(tmp_path):
    run({"a": {}}, workdir=tmp_path)
    for path in (tmp_path / "study.json", tmp_path / "a/seed_0/config.json"):
        stored = json.loads(path.read_text())
        del stored["config"]["label_smoothing"]
        path.write_text(json.dumps(stored))
    assert run({"a": {}}, workdir=tmp_path).rows[0]["status"] == "ok"
    with pytest.raises(UserError, match="label_smoothing: was unset"):
        run({"a": {"label_smoothing": 0.1}}, workdir=tmp_path)
