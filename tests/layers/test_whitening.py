import jax
import numpy as np

from cnnlab import Optimizer
from cnnlab.layers import Whitening
from cnnlab.models import create
from tests import tiny
from tests.layers.running import KEY, noise


def test_it_gives_uncorrelated_components_of_unit_variance_and_their_negatives():
    smooth = np.cumsum(noise(16, 9, 9, 3), axis=1) @ np.triu(np.ones((3, 3), np.float32))
    y, variables = jax.jit(Whitening(epsilon=0.0).init_with_output)(KEY, smooth)
    assert y.shape == (16, 8, 8, 24)
    assert list(variables["params"]) == ["bias"]
    components = np.reshape(y[..., :12], (-1, 12))
    np.testing.assert_allclose(components.T @ components / len(components), np.eye(12), atol=2e-3)
    np.testing.assert_allclose(y[..., 12:], -y[..., :12], atol=1e-5)


def test_a_trial_fits_it_to_the_training_images_and_never_changes_it(tmp_path):
    model = create("airbench94", channels=(4,))
    recipe = {"model": model, "optimizer": Optimizer(weight_decay=0.1), "preprocess": "none"}
    assert tiny.train(tmp_path, **recipe)["status"] == "ok"
    kernel = tiny.saved_state(tmp_path)["variables"]["fitted"]["whitening"]["kernel"]

    images = tiny.arrays()["x_train"] / 255
    patches = np.lib.stride_tricks.sliding_window_view(images, (2, 2, 3), (1, 2, 3)).reshape(-1, 12)
    covariance, filters = patches.T @ patches / len(patches), kernel.reshape(12, 24)[:, :12]
    whitened = filters.T @ (covariance + 5e-4 * np.eye(12)) @ filters
    np.testing.assert_allclose(whitened, np.eye(12), atol=1e-3)
