import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from cnnlab import UserError
from cnnlab.data import from_arrays, preprocessing
from cnnlab.data.selection import select
from tests import tiny


def prepared(method, images):
    return np.asarray(preprocessing.fit(method, images)(jnp.asarray(images / 255)))


def test_standardizing_gives_each_channel_mean_0_and_spread_1():
    images = tiny.arrays()["x_train"] // np.uint8([1, 2, 255])
    result = prepared("standardize", images)
    np.testing.assert_allclose(result.mean((0, 1, 2)), 0, atol=1e-5)
    np.testing.assert_allclose(result.std((0, 1, 2)), [1, 1, 0], atol=1e-5)


def test_contrast_normalization_gives_the_papers_norm_and_leaves_a_blank_image_blank():
    images = tiny.arrays(train=4, size=32)["x_train"]
    images[0] = 77
    result = prepared("contrast", images).reshape(4, -1)
    np.testing.assert_allclose(np.linalg.norm(result[1:], axis=1), 55, 1e-5)
    np.testing.assert_allclose(result[1:].mean(1), 0, atol=1e-5)
    np.testing.assert_allclose(result[0], 0, atol=1e-2)


def test_contrast_normalization_has_a_gradient_at_a_blank_image():
    """Saliency and optimized inputs are taken through it."""
    normalize = preprocessing.fit("contrast", np.zeros((1, 2, 2, 1), np.uint8))
    gradient = jax.jit(jax.grad(lambda images: normalize(images)[0, 0, 0, 0]))
    assert np.isfinite(gradient(np.zeros((1, 2, 2, 1), np.float32))).all()


def test_zca_agrees_with_a_singular_value_decomposition():
    images = tiny.arrays(train=300, size=4)["x_train"]
    flat = prepared("contrast", images).reshape(300, -1).astype(float)
    left, singular, right = np.linalg.svd(flat - flat.mean(0), full_matrices=False)
    expected = left * (singular / np.sqrt(singular**2 / 300 + 0.1)) @ right
    np.testing.assert_allclose(prepared("zca", images).reshape(300, -1), expected, atol=2e-4)


def test_zca_refuses_large_images():
    with pytest.raises(UserError, match="smaller image_size"):
        preprocessing.fit("zca", np.zeros((2, 224, 224, 3), np.uint8))


def test_a_validation_split_of_sorted_data_is_disjoint_stratified_and_fixed():
    images, labels = (
        np.arange(200, dtype=np.uint8).reshape(-1, 1, 1),
        [0] * 150 + [1] * 40 + [2] * 10,
    )
    dataset = from_arrays(images, labels, images, labels)
    chosen = select(dataset, validation_fraction=0.1)
    assert np.bincount(chosen.validation.labels).tolist() == [15, 4, 1]
    assert sorted([*chosen.train.images.flat, *chosen.validation.images.flat]) == list(range(200))
    fewer = select(dataset, train_examples=20, validation_fraction=0.1)
    assert np.bincount(fewer.train.labels).tolist() == [15, 4, 1]
    np.testing.assert_array_equal(fewer.validation.images, chosen.validation.images)


def test_resizing_crops_rather_than_squashes_and_antialiases():
    images = np.zeros((2, 16, 48), np.uint8)
    images[:, :, 12:36:2] = 200  # stripes in the middle, which plain subsampling would miss
    resized = select(from_arrays(images, [0, 1], images, [0, 1]), image_size=4).test.images
    assert resized.shape == (2, 4, 4, 1)
    np.testing.assert_allclose(resized, 100, atol=1)


def test_the_datas_own_validation_split_is_kept():
    arrays = tiny.arrays()
    dataset = from_arrays(**arrays, x_val=255 - arrays["x_test"], y_val=arrays["y_test"])
    chosen = select(dataset, validation_fraction=0.5)
    assert (chosen.validation, chosen.train) == (dataset.validation, dataset.train)
    assert "replaces validation_fraction" in chosen.notes[0]


def test_grey_images_stay_small_on_the_host_and_are_enlarged_as_pillow_would():
    images = tiny.arrays(train=3)["x_train"][:, :7, :, 0].repeat(2, 2)[..., :11]
    dataset = select(from_arrays(images, [0, 1, 2], images, [0, 1, 2]), image_size=56, colour=True)
    assert (dataset.train.images.shape, dataset.image_shape) == ((3, 7, 7, 1), (56, 56, 3))
    fitted = preprocessing.fit("none", dataset.train.images, image_shape=dataset.image_shape)
    squares = (Image.fromarray(image[:, 2:9]) for image in images)
    expected = [
        square.resize((56, 56), Image.Resampling.BILINEAR).convert("RGB") for square in squares
    ]
    np.testing.assert_allclose(255 * fitted.to_floats(dataset.train.images), expected, atol=1.01)


def test_zca_is_fitted_at_the_enlarged_size():
    images = tiny.arrays(size=2)["x_train"]
    fitted = preprocessing.fit("zca", images, image_shape=(4, 4, 3))
    result = fitted(fitted.to_floats(images))
    assert result.shape == (48, 4, 4, 3)
    np.testing.assert_allclose(result.mean(0), 0, atol=1e-4)
