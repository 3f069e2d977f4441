import json

import flax.linen as nn
import numpy as np
import pytest

from cnnlab.training.order import epoch_order
from tests import tiny


def test_a_batch_in_parts_gives_the_whole_batchs_steps(tmp_path):
    rows = [tiny.train(tmp_path / str(n), accumulate=n, augment=("shift", "mixup")) for n in (1, 4)]
    tiny.assert_same(tiny.saved_state(tmp_path / "1"), tiny.saved_state(tmp_path / "4"), 1e-6)
    assert rows[0]["test_loss"] == pytest.approx(rows[1]["test_loss"], 1e-5)
    curves = [(tmp_path / n / "base/seed_0/metrics.jsonl").read_text().splitlines() for n in "14"]
    assert json.loads(curves[0][-1]) == pytest.approx(json.loads(curves[1][-1]), 1e-5)
    assert (
        json.loads((tmp_path / "4/base/seed_0/config.json").read_text())["config"]["accumulate"]
        == 4
    )


def test_batch_norm_sees_each_part_in_turn(tmp_path):
    class Normalizes(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            assert self.is_initializing() or len(images) <= 24
            return nn.BatchNorm(not train, momentum=0.5, name="norm")(images).mean((1, 2))

    tiny.train(
        tmp_path, model=Normalizes(), batch_size=48, epochs=1, accumulate=2, preprocess="none"
    )
    batch = tiny.arrays()["x_train"][epoch_order(0, 0, 48, 48)[0]] / 255
    first, second = (batch[part::2].mean((0, 1, 2)) for part in (0, 1))
    found = tiny.saved_state(tmp_path)["variables"]["batch_stats"]["norm"]["mean"]
    np.testing.assert_allclose(found, 0.25 * first + 0.5 * second, 1e-5)
