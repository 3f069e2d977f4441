import csv
import re
from pathlib import Path

import pytest

from cnnlab.cli import COMMANDS, main
from cnnlab.study import progress
from cnnlab.study.loading import load_experiment
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from tests import tiny

LAUNCH = Path(__file__).parents[2] / "launch.py"
HEAD = "import flax.linen as nn\nfrom cnnlab import *\nfrom tests import tiny\n"


def test_the_main_job_cut_short(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    small = ["train_examples=640", "model.width=0.125", "image_size=14", "batch_size=32"]
    flags = [f"--set={setting}" for setting in small]
    assert main(["run", "--experiment", "all_conv_net", "--seeds", "2", *flags]) == 0
    (results,) = tmp_path.glob("runs/all_conv_net-quick-*/results.csv")
    rows = list(csv.DictReader(results.read_text().splitlines()))
    assert len(rows) == 8
    assert all(float(row["test_accuracy"]) > 0.5 for row in rows)

    printed = capsys.readouterr().out
    first, second = (100 * float(row["test_accuracy"]) for row in rows[:2])
    shown = map(float, re.search(r"\ncnn_c +(\S+) ± (\S+)", printed).groups())
    expected = [(first + second) / 2, abs(first - second) / 2**0.5]
    assert list(shown) == pytest.approx(expected, abs=0.0051)
    for words in ("Devices: CPU", "left in all", "demonstration", "--preset paper"):
        assert words in printed
    assert "strided_cnn_c against cnn_c" in printed
    assert "all_cnn_c against convpool_cnn_c" in printed
    assert "\x1b" not in printed


def test_a_dry_run_shows_costs_and_writes_nothing(tmp_path, capsys):
    flags = ["--set", "model=all_cnn_c", "--set", "image_size=32", "--dry_run"]
    assert main(["run", "--experiment", "baseline", *flags]) == 0
    one_channel = 1_369_738 - 2 * 9 * 96
    assert f"{one_channel:,}" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["quick", "standard", "paper"])
def test_presets_compare_equal_parameters_and_only_paper_has_the_class_relu(preset):
    data = {"dataset": tiny.config().dataset, "image_size": 16}
    plan = make_plan(Request(load_experiment("all_conv_net"), preset, None, None, data))
    for first, second in plan.experiment.pairs:
        assert plan.variants[first].cost.params == plan.variants[second].cost.params
    assert {v.config.model.class_relu for v in plan.variants.values()} == {preset == "paper"}


@pytest.mark.parametrize("flag, shown", [("--help", "--dry_run"), ("--list", "all_conv_net")])
def test_help_and_list_do_not_import_jax(python, flag, shown):
    done = python("-X", "importtime", LAUNCH, flag)
    assert shown in done.stdout
    assert "jax" not in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_no_commands_help_imports_a_slow_library(python, command):
    code = f"from cnnlab.cli import main; main([{command!r}, '--help'])"
    done = python("-X", "importtime", "-c", code)
    assert "--verbose" in done.stdout
    assert not re.search(r"\b(jax|scipy|matplotlib)\b", done.stderr)


def test_a_notebook_can_import_and_train(python, tmp_path):
    script = f"""
import sys
sys.argv = ["ipykernel_launcher.py", "-f", "x.json"]
from cnnlab import Config, Experiment, layers, models, run
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
from tests import tiny
print(tiny.train({str(tmp_path)!r})["status"])
"""
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--experiment all_conv", "Did you mean 'all_conv_net'"),
        ("--experiment nowhere/mine.py", "no experiment file at"),
        ("--experimnt baseline", "Did you mean '--experiment'"),
        ("--seeds 2", "--experiment is missing"),
        ("--experiment all_conv_net --preset quik", "Did you mean 'quick'"),
        ("--experiment all_conv_net --variants cnn", "Did you mean 'cnn_c'"),
        ("--experiment all_conv_net --set model=cnn_a", "the same"),
        ("--preset quick", "has no presets"),
        ("--seeds many", "--seeds=many"),
        ("--seeds 0", "at least 1"),
        ("--set epochs", "KEY=VALUE"),
        ("--set epochs=1 batch_size=4", "Unexpected 'batch_size=4'"),
        ("--set epoch=3", "Did you mean 'epochs'"),
        ("--set learning_rate=0.1", "Did you mean 'optimizer.learning_rate'"),
        ("--set optimizer.lr=0.1", "Did you mean 'optimizer.learning_rate'"),
        ("--set epochs={[1]}", "epochs must be a number"),
        ("--set model.widht=1", "Did you mean 'model.width'"),
        ("--set epochs.first=1", "has no field 'first'"),
        ("--set model=all_cnn", "Did you mean 'all_cnn_"),
        ("--set model.norm=bach", "Did you mean 'batch'"),
        ("--set model.num_classes=3", "filled in from the data"),
        ("--set epochs=ten", "epochs must be a number, not 'ten'"),
        ("--set epochs=0", "epochs must be above 0"),
        ("--set batch_size=6.5", "batch_size must be a whole number"),
        ("--set batch_size=true", "batch_size must be a whole number"),
        ("--set dtype=float16", "Did you mean 'bfloat16'"),
        ("--set optimizer=adam", "Did you mean 'adamw'"),
        ("--set augment=flips", "Did you mean 'flip'"),
        ("--set train_examples=9000", "to 8,000"),
        ("--set image_size=4", "too small"),
        ("--set accumulate=5", "a divisor of batch_size"),
        ("--set optimizer.learning_rate=[]", "must not be an empty list"),
        ("--platform tpu", "JAX finds no TPU"),
        ("--platform cuda", "Choices: cpu, gpu, tpu"),
        ("--cluster slurn", "Did you mean 'slurm'"),
        ("--resource gpus_per_node=1", "none is given"),
        ("--cluster slurm --resource gpus", "--resource takes KEY=VALUE"),
        ("--coordinator localhost:1234", "together with --hosts"),
        ("--hosts 2", "--coordinator is"),
        ("--dataset cifar", "Did you mean 'cifar10'"),
        ("--dataset missing.npz", "missing.npz"),
    ],
)
def test_a_mistake_gets_one_clear_message(flags, message, capsys, tmp_path):
    named = "--experim" in flags or flags == "--seeds 2"
    assert main(["run", *([] if named else ["--experiment", "baseline"]), *flags.split()]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "source, messages",
    [
        ("experiment = (", ["SyntaxError", "line 4"]),
        ("experiment = missing", ["NameError", "line 4: experiment = missing"]),
        (
            "experiment = Experiment(tiny.config(model=nn.Sequential([nn.Dropout(0.5, [], False),\n"
            "    lambda x: x.mean((1, 2)), nn.Dense(3)])))",
            ["in evaluation too"],
        ),
        (
            "from cnnlab.layers import Dropout, Flatten\nexperiment = Experiment(tiny.config(\n"
            "    model=nn.Sequential([Flatten(), Dropout(0.5), nn.Dense(3)])))",
            ["never be in training"],
        ),
        ("other = 1", ["must set `experiment"]),
        (
            "experiment = Experiment(Config('cnn_a', epochs='2'))",
            ["epochs must be a number", "line 4"],
        ),
        ("experiment = Experiment(tiny.config(model=tiny.Linear))", ["write Linear()"]),
        ("experiment = Experiment(tiny.config(model=nn.Dense(7)))", ["3 classes", "(3, 8, 8, 7)"]),
        ("experiment = Experiment(tiny.config(), comparisons=[('base', 'bse')])", ["'bse'"]),
        ("experiment = Experiment(tiny.config(loss=lambda z, t: z.sum()))", ["value per example"]),
        ("experiment = Experiment(tiny.config(loss=lambda z, t: z.oops))", ["oops", "line 4"]),
        ("experiment = Experiment(tiny.config(augment=[lambda k, x: x[1:]]))", ["keep the image"]),
        (
            "experiment = Experiment(tiny.config(\n"
            "    metrics={'m': lambda z, y, activations: activations['dens']}))",
            ["Did you mean 'dense'"],
        ),
    ],
)
def test_a_broken_file_is_explained_by_its_own_line(source, messages, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(HEAD + source)
    assert main(["run", "--experiment", str(tmp_path / "mine.py")]) == 2
    error = capsys.readouterr().err
    assert all(message in error for message in messages), error
    assert "cnnlab/" not in error.replace(str(tmp_path), "")


def test_a_batch_that_the_devices_cannot_share(python):
    flags = "--experiment", "baseline", "--set", "batch_size=30"
    done = python(LAUNCH, *flags, devices=4, check=False)
    assert done.returncode == 2
    assert "28 or 32" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_exit_status_tells_of_a_failed_trial(tmp_path, monkeypatch, capsys):
    def out_of_memory(*_):
        raise MemoryError("the batch is too large")

    monkeypatch.setattr("cnnlab.study.worker.run_trial", out_of_memory)
    assert main(["run", "--experiment", "baseline"]) == 1
    assert "Out of memory. Try --set accumulate=2" in capsys.readouterr().out
