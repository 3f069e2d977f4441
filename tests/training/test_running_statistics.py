import flax.linen as nn
import numpy as np
import pytest

from tests import tiny


class Holds(nn.Module):
    norm: nn.Module

    def __call__(self, images, train):
        return self.norm(images, use_running_average=not train).mean((1, 2))


@pytest.mark.parametrize("given, kept", [({}, 0.9), ({"momentum": 0.99}, 0.99)])
def test_only_a_momentum_that_the_user_left_out_is_replaced(given, kept, tmp_path):
    model = Holds(nn.BatchNorm(**given))
    tiny.train(tmp_path, model=model, batch_size=48, epochs=1, preprocess="none")
    found = tiny.saved_state(tmp_path)["variables"]["batch_stats"]["norm"]["mean"]
    mean = tiny.arrays()["x_train"].mean((0, 1, 2)) / 255
    np.testing.assert_allclose(found, (1 - kept) * mean, 1e-4)
    assert model.norm.momentum == 0.99


def test_plain_flax_scores_what_it_has_learned_in_a_few_dozen_steps(tmp_path):
    class Plain(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            x = nn.BatchNorm(use_running_average=not train)(images + np.array([0, 3, 6]))
            return nn.Dense(3)(x.mean((1, 2)))

    assert tiny.train(tmp_path, model=Plain(), epochs=8)["test_accuracy"] == 1
