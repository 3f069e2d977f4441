import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

from cnnlab import UserError
from cnnlab.cli import main
from cnnlab.insight import summarize
from cnnlab.insight.cost import cost
from cnnlab.insight.paper_input import paper_input
from cnnlab.models import create
from tests.insight.support import Net
from tests.models.families import reduced

EXPERIMENT = """
import flax.linen as nn
import jax.numpy as jnp
from cnnlab import Config, Experiment

class Mine(nn.Module):
    features: int = 4

    @nn.compact
    def __call__(self, images):
        x = nn.GroupNorm(1)(nn.Conv(self.features, (3, 3), 2)(images))
        return nn.Dense(10)(jnp.sort(x, 1)[:, 0, 0])

experiment = Experiment(Config(Mine(), image_size=20))
"""


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Conv(2, (3, 3), use_bias=False, name="conv")(x) * self.param("gain", ones, (2,))


def ones(key, shape):
    return jnp.ones(shape)


def costs(summary):
    return [(layer.name, layer.params, layer.macs) for layer in summary.layers]


def run_json(capsys, *flags):
    assert main(["summary", "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_lenet_layer_by_layer():
    found = [(row.name, row.shape, row.params, row.macs) for row in summarize("lenet5").layers]
    assert [row for row in found if row[2]] == [
        ("conv1/conv", (28, 28, 6), 6 * (25 + 1), 28 * 28 * 6 * 25),
        ("conv2/conv", (10, 10, 16), 16 * (6 * 25 + 1), 10 * 10 * 16 * 6 * 25),
        ("dense1/dense", (120,), 401 * 120, 400 * 120),
        ("dense2/dense", (84,), 121 * 84, 120 * 84),
        ("head", (10,), 85 * 10, 84 * 10),
    ]


@pytest.mark.parametrize("lift", [lambda kind: kind, nn.remat, nn.jit])
def test_a_block_follows_its_parts_and_has_only_its_own_costs(lift):
    block = lift(Block)
    model = Net(lambda x: block(name="b")(block(name="a")(x)))
    macs = 4 * 4 * 36
    assert costs(summarize(model, (4, 4, 2))) == [
        ("a/conv", 36, macs),
        ("a", 2, 0),
        ("b/conv", 36, macs),
        ("b", 2, 0),
        ("logits", 0, 0),
    ]
    folded = summarize(model, (4, 4, 2), depth=1)
    assert costs(folded) == [("a", 38, macs), ("b", 38, macs), ("logits", 0, 0)]


def test_a_shared_layer_has_its_parameters_once_and_its_macs_each_time():
    def body(x):
        layer = nn.Dense(3, use_bias=False, name="shared")
        return layer(layer(x))

    assert costs(summarize(Net(body), 2))[:2] == [("shared", 9, 36), ("shared:1", 0, 36)]


def test_modules_with_setup_other_methods_and_several_outputs():
    class Coder(nn.Module):
        def setup(self):
            self.inner = nn.Dense(5)

        def encode(self, x):
            return self.inner(x), x

    class Whole(nn.Module):
        def setup(self):
            self.coder = Coder()

        def __call__(self, x):
            return self.coder.encode(x)[0]

    rows = [(layer.name, layer.shape) for layer in summarize(Whole(), 2).layers]
    assert rows == [(name, (2, 2, 5)) for name in ("coder/inner", "coder.encode", "logits")]


def test_auxiliary_heads_count_in_the_total_but_in_no_layer():
    model = reduced("googlenet")
    summary = summarize(model, 64)
    assert (summary.params, summary.macs) == cost(model, (64, 64, 3))
    without = cost(model.clone(auxiliary_weight=0), (64, 64, 3))
    assert summary.training_only_params == summary.params - without.params > 0


def test_a_fitted_kernel_has_macs_but_is_no_parameter():
    first = summarize("airbench94").layers[0]
    assert (first.name, first.params, first.macs) == ("whitening", 24, 31 * 31 * 24 * 2 * 2 * 3)
    assert first.receptive_field.rows.size == 2


def test_no_weights_are_allocated():
    before = sum(array.nbytes for array in jax.live_arrays())
    summary = summarize(create("mlp", units=(10**6, 10**6)))
    assert summary.params > 10**12
    assert sum(array.nbytes for array in jax.live_arrays()) < before + 1000


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (create("lenet5"), (32, 32, 1)),
        (create("all_cnn_c"), (32, 32, 3)),
        (create("resnet20"), (32, 32, 3)),
        (create("resnet18"), (224, 224, 3)),
        (create("alexnet"), (224, 224, 3)),
        (create("alexnet_2012"), (227, 227, 3)),
        (create("inception_v3"), (299, 299, 3)),
        (create("inception_v3", stem="small"), (32, 32, 3)),
    ],
)
def test_the_default_input_is_the_papers(model, shape):
    assert paper_input(model) == shape


@pytest.mark.parametrize(
    ("size", "shape"), [("20", [20, 20, 1]), ("20x24", [20, 24, 1]), ("20x24x2", [20, 24, 2])]
)
def test_input_sizes(capsys, size, shape):
    assert run_json(capsys, "--model=lenet5", f"--input={size}")["input"] == shape


def test_json_with_changed_fields(capsys):
    found = run_json(capsys, "--model=cnn_c", "--set=model.downsample=strided_conv")
    assert (found["params"], round(found["macs"] / 1e6, 1)) == (1_369_738, 270.8)
    [layer] = [layer for layer in found["layers"] if layer["name"] == "conv1_3/conv"]
    assert layer["shape"] == [16, 16, 96]
    assert [layer["receptive_field"][key] for key in ("size", "stride", "offset")] == [
        [7, 7],
        [2, 2],
        [-3, -3],
    ]


def test_the_table_of_a_users_own_module(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(EXPERIMENT)
    assert main(["summary", f"--model={tmp_path / 'mine.py'}", "--set=model.features=8"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2:7] == [
        "input 20x20x3 1x1 1",
        "Conv_0 Conv 10x10x8 224 21,600 3x3 2",
        "GroupNorm_0 GroupNorm 10x10x8 16 3x3 + global 2",
        "Dense_0 Dense 10 90 80 unknown unknown",
        "",
    ]
    assert lines[7].endswith("330 parameters, 21,680 MACs.")
    assert lines[-1] == "unknown: receptive fields are not traced through sort."


def test_a_shipped_experiment_gives_its_base_model(capsys):
    assert run_json(capsys, "--model=all_conv_net")["params"] == 954_730


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--json"], "--model is missing"),
        (["--model=resnet19"], "Did you mean 'resnet1"),
        (["--model=absent.py"], "no experiment file"),
        (["--model=lenet5", "--input=32,32"], "--input takes"),
        (["--model=lenet5", "--input=32x0"], "each at least 1"),
        (["--model=lenet5", "--input=8"], "too small for layer 'conv2/conv'"),
        (["--model=lenet5", "--depth=0"], "depth must be at least 1"),
        (["--model=lenet5", "--set=epochs=3"], "only model.FIELD"),
        (["--model=lenet5", "--set=model.widht=2"], "Did you mean 'model.width'"),
    ],
)
def test_mistakes(capsys, flags, message):
    assert main(["summary", *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_fault_in_a_users_module_points_at_its_line():
    with pytest.raises(UserError, match=r"(?s)Net cannot take 4x4x3 images.*test_summary\.py"):
        summarize(Net(lambda x: x.reshape(7)), 4)


def test_help_does_not_wait_for_jax(python):
    code = "import sys; from cnnlab.cli import main; main(['summary']); print('jax' in sys.modules)"
    assert python("-c", code).stdout.endswith("False\n")
