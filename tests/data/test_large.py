"""Data that is too large for memory, played by small data under a small limit."""

import tracemalloc

import numpy as np
import pytest

from cnnlab.data import from_arrays, lazy_array, load, preprocessing
from cnnlab.data.selection import select
from tests import tiny
from tests.data.pictures import encoded, write


def little_memory(monkeypatch, limit):
    monkeypatch.setattr(lazy_array, "MEMORY_BYTES", limit)
    monkeypatch.setattr(lazy_array, "CHUNK_BYTES", limit // 2 + 1)


def saved(form, arrays, tmp_path):
    x, path = arrays["x_train"], tmp_path / "data.npz"
    if form == "folder":
        for number, (image, label) in enumerate(zip(x, arrays["y_train"], strict=True)):
            write(tmp_path / "data", f"{label}/{number:04}.bmp", content=encoded(image, "BMP"))
        return tmp_path / "data"
    x = {"floats": x / np.float32(255), "fortran": np.asfortranarray(x), "grey": x[..., 0]}.get(
        form, x
    )
    (np.savez_compressed if form == "compressed" else np.savez)(
        path, x_train=x, y_train=arrays["y_train"]
    )
    return path


def prepare(source):
    dataset = select(load(source), train_examples=150, validation_fraction=0.1, image_size=60)
    return dataset, dataset.fingerprint, preprocessing.fit("standardize", dataset.train.images)


@pytest.mark.parametrize("form", ["plain", "compressed", "floats", "fortran", "grey", "folder"])
def test_it_is_split_resized_fingerprinted_and_fitted_the_same_but_never_held(
    form, tmp_path, monkeypatch
):
    source = saved(form, tiny.arrays(train=450, test=3, size=96), tmp_path)
    expected, fingerprint, fitted = prepare(source)
    little_memory(monkeypatch, 2**16)
    tracemalloc.start()
    dataset, same_fingerprint, same_fitted = prepare(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 450 * 96 * 96 * dataset.stored_shape[-1] / 5
    assert isinstance(dataset.train.images, lazy_array.LazyArray)
    rows = np.array([149, 0, 7, 7])
    np.testing.assert_array_equal(dataset.train.images[rows], expected.train.images[rows])
    assert same_fingerprint == fingerprint
    tiny.assert_same(same_fitted, fitted)


def test_a_folder_that_would_fit_in_memory_is_still_not_copied_from_its_cache(
    tmp_path, monkeypatch
):
    source = saved("folder", tiny.arrays(), tmp_path)
    expected = load(source).train.images
    little_memory(monkeypatch, 2 * expected.nbytes)
    images = load(source).train.images
    assert isinstance(images, lazy_array.LazyArray)
    np.testing.assert_array_equal(np.asarray(images), expected)


def test_a_users_memory_map_is_not_copied(tmp_path, monkeypatch):
    arrays = tiny.arrays()
    np.save(tmp_path / "x.npy", arrays["x_train"])
    little_memory(monkeypatch, 1000)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    whole = from_arrays(mapped, arrays["y_train"], mapped, arrays["y_train"])
    assert np.shares_memory(whole.train.images, mapped)
    dataset = from_arrays(mapped, arrays["y_train"])
    assert isinstance(dataset.train.images, lazy_array.LazyArray)
    expected = from_arrays(arrays["x_train"], arrays["y_train"])
    np.testing.assert_array_equal(dataset.train.images[:], expected.train.images[:])


def test_statistics_of_very_many_images_come_from_all_over_the_data(monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_FITTED_VALUES", 4)
    sorted_by_class = np.repeat(np.uint8([0, 0, 0, 204]), 25).reshape(100, 1, 1, 1)
    assert preprocessing.fit("standardize", sorted_by_class).mean == pytest.approx(0.2)
