import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cnnlab.training import devices
from tests import tiny


@pytest.fixture(scope="module")
def trained(python, tmp_path_factory):
    folders = {count: tmp_path_factory.mktemp(f"devices_{count}") for count in (1, 2, 4)}
    for count, folder in folders.items():
        python(Path(__file__).with_name("on_devices.py"), folder, devices=count)
    return folders


def read(workdir, name):
    return json.loads((workdir / "base/seed_0" / name).read_text())


@pytest.mark.parametrize("case", ["plain_flax", "in_parts", "jitted", "scanned", "ours"])
@pytest.mark.parametrize("count", [2, 4])
def test_the_device_count_changes_only_rounding(trained, case, count):
    assert len(read(trained[count] / case, "config.json")["devices"]) == count
    one, several = (tiny.saved_state(trained[n] / case) for n in (1, count))
    tiny.assert_same(one, several, tolerance=5e-5)


@pytest.mark.parametrize("count", [2, 4])
def test_devices_that_loop_by_themselves_train_and_score_alike(trained, count):
    queued, looped = trained[1] / "plain_flax", trained[count] / "looped"
    tiny.assert_same(tiny.saved_state(queued), tiny.saved_state(looped), tolerance=5e-5)
    scores = (dict(np.load(run / "base/seed_0/test_scores.npz")) for run in (queued, looped))
    tiny.assert_same(*scores, tolerance=5e-5)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_every_test_image_counts_once(trained, count):
    result = read(trained[count] / "counting", "result.json")
    assert (result["test_examples"], result["test_accuracy"]) == (10, 0.8)
    right, wrong = np.log1p(np.exp(-1)), np.log1p(np.exp(1))
    assert result["test_loss"] == pytest.approx(0.8 * right + 0.2 * wrong)


@pytest.mark.parametrize("layer, batch_variance", [("ours", 16 / 15), ("theirs", 1)])
def test_batch_norm_sees_all_devices(trained, layer, batch_variance):
    """Each of the four devices has one image, all 0 or all 2, and alone would see no variance."""
    statistics = tiny.saved_state(trained[4] / "statistics")["variables"]["batch_stats"][layer]
    assert statistics["mean"] == pytest.approx(0.1)
    assert statistics["var"] == pytest.approx(0.9 + 0.1 * batch_variance)


def test_randomness_differs_by_device_and_step_and_repeats_on_a_rerun(trained):
    seen, again = (
        np.asarray(tiny.saved_state(trained[2] / name)["variables"]["record"]["seen"])
        for name in ("masks", "masks_again")
    )
    assert len(np.unique(seen.reshape(-1, 64), axis=0)) == 2 * 2 * 3
    np.testing.assert_array_equal(seen, again)


def test_a_long_queue_of_quick_steps_does_not_deadlock(trained):
    assert tiny.saved_state(trained[2] / "many_steps")["step"] == 1200


@pytest.mark.parametrize(
    "platform, capability, dtype",
    [
        ("cpu", None, "float32"),
        ("tpu", None, "bfloat16"),
        ("gpu", "7.5", "float32"),
        ("gpu", "8.0", "bfloat16"),
        ("gpu", "12.0", "bfloat16"),
        ("gpu", "gfx906", "float32"),
        ("gpu", "gfx1030", "float32"),
        ("gpu", "gfx90a", "bfloat16"),
        ("gpu", "gfx1100", "bfloat16"),
    ],
)
def test_default_dtype(platform, capability, dtype):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    assert devices.default_dtype(device) == dtype
