import zipfile

import numpy as np
import pytest

from cnnlab import UserError
from cnnlab.data import from_arrays, lazy_array, load, npz, sources
from tests import tiny

CLEAN = tiny.arrays()


def changed(prefix, change):
    return {key: change(value) if key.startswith(prefix) else value for key, value in CLEAN.items()}


def test_the_bundled_sample_is_balanced_and_small():
    sample = load(sources.SAMPLE)
    assert np.bincount(sample.train.labels).tolist() == [800] * 10
    assert np.bincount(sample.test.labels).tolist() == [200] * 10
    assert sample.image_shape == (28, 28, 1)
    assert sample.class_names[sample.train.labels[0]] == "Ankle boot"  # Fashion-MNIST's first


@pytest.mark.parametrize(
    "prefix, change",
    [
        ("x", lambda x: x / 255),
        ("x", lambda x: (x / 255).astype(np.float16)),
        ("x", lambda x: x.astype(np.float32)),
        ("x", lambda x: x.astype(np.int64)),
        ("x", np.asfortranarray),
        ("y", lambda y: y[:, None].astype(np.uint8)),
        ("y", lambda y: y.astype(float)),
        ("y", lambda y: np.eye(3)[y]),
    ],
)
def test_other_spellings_give_the_same_data(tmp_path, prefix, change):
    np.savez_compressed(tmp_path / "data.npz", **changed(prefix, change))
    assert load(tmp_path / "data.npz").fingerprint == from_arrays(**CLEAN).fingerprint


@pytest.mark.parametrize("white", [1, 255])
def test_rounding_errors_just_beyond_black_and_white_are_accepted(white):
    images = np.array([[[-1e-7, white * (1 + 1e-7)]]] * 2)
    dataset = from_arrays(images, [0, 1], images, [0, 1])
    assert dataset.train.images[0].ravel().tolist() == [0, 255]


@pytest.mark.parametrize("memory", [10**6, 1000], ids=["in memory", "on disk"])
def test_changing_the_arrays_afterwards_does_not_change_the_data(monkeypatch, memory):
    monkeypatch.setattr(lazy_array, "MEMORY_BYTES", memory)
    mine = changed("", np.copy)
    dataset = from_arrays(**mine)
    for array in mine.values():
        array.fill(0)
    for name, split in dataset.splits.items():
        np.testing.assert_array_equal(split.images[:], CLEAN[f"x_{name}"])
        np.testing.assert_array_equal(split.labels, CLEAN[f"y_{name}"])


def test_class_names_may_be_bytes(tmp_path):
    names = [b"tea", "café".encode(), "café".encode("latin-1")]
    np.savez(tmp_path / "data.npz", **CLEAN, class_names=names)
    assert load(tmp_path / "data.npz").class_names == ("tea", "café", "caf\\xe9")


def test_grey_needs_no_channel_axis():
    bare, full = changed("x", lambda x: x[..., 0]), changed("x", lambda x: x[..., :1])
    assert from_arrays(**bare).fingerprint == from_arrays(**full).fingerprint


@pytest.mark.parametrize(
    "prefix, change, message",
    [
        ("y_test", lambda y: y + 1, "label 3, but there are 3 classes"),
        ("y_train", lambda y: y - 1, r"y_train\[0\] is -1"),
        ("y_train", lambda y: y + 0.5, "whole numbers"),
        ("y", lambda y: y + 1, "no example of class 0"),
        ("y", lambda y: y * 10**9, "no example of class 1"),
        ("y", lambda y: 0 * y, "at least two"),
        ("y", lambda y: y.astype(str), "class numbers"),
        ("y", lambda y: np.ones((len(y), 3)), "not one-hot"),
        ("y_train", lambda y: y[1:], "48 images but y_train has 47"),
        ("x_train", lambda x: np.where(x == x[0, 0, 0, 0], np.nan, x), "NaN .* in image 0"),
        ("x", lambda x: x.transpose(0, 3, 1, 2), "channels first"),
        ("x", lambda x: x.repeat(5, 3).transpose(0, 3, 1, 2), "channels first"),
        ("x", lambda x: x.reshape(len(x), -1), "shape"),
        ("x", lambda x: (x - x.mean()) / x.std(), "raw pixels"),
        ("x", lambda x: x.astype(np.uint16) * 257, "raw pixels"),
        ("x_test", lambda x: x / 255, "One of x_train and x_test"),
        ("x_test", lambda x: x[:, 1:], "differ in shape"),
        ("x_test", lambda x: x[:0], "shape"),
        ("x_test", lambda x: None, "only one of x_test and y_test"),
        ("x_train", lambda x: [x[0], x[1, 1:]], "mixed sizes can come from a folder"),
    ],
)
def test_bad_arrays_are_refused_by_their_cause(prefix, change, message):
    with pytest.raises(UserError, match=message):
        from_arrays(**changed(prefix, change))


def test_bad_files_are_refused_by_their_cause(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, images=CLEAN["x_train"])
    with pytest.raises(UserError, match=r"lacks x_train.*It has: images"):
        load(path)
    np.savez(path, **CLEAN | {"y_test": np.array([{}], object)})
    with pytest.raises(UserError, match="plain arrays"):
        load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="Cannot read"):
        load(path)


@pytest.mark.parametrize(
    "keys",
    ["X_train Y_train X_test Y_test", "train_images train_labels val_images val_labels"],
)
def test_other_names_in_a_file_give_the_same_data(tmp_path, keys):
    extra = {"notes": np.array([{}], object)}
    np.savez(tmp_path / "data.npz", **dict(zip(keys.split(), CLEAN.values(), strict=True)), **extra)
    assert load(tmp_path / "data.npz").fingerprint == from_arrays(**CLEAN).fingerprint


def test_arrays_that_are_left_out_of_a_file_are_named(tmp_path):
    keys = ["x_train", "y_train", "x_eval", "y_eval"]
    np.savez(tmp_path / "data.npz", **dict(zip(keys, CLEAN.values(), strict=True)))
    assert load(tmp_path / "data.npz").notes[0].endswith(": x_eval, y_eval.")


def test_a_missing_test_split_is_made_and_a_leak_into_a_given_one_is_counted():
    images, labels = CLEAN["x_train"], CLEAN["y_train"]
    assert np.bincount(from_arrays(images, labels).test.labels).tolist() == [3, 3, 3]
    (note,) = from_arrays(images[:30], labels[:30], images[25:], labels[25:]).notes
    assert note.startswith("5 of the 23 test images are identical")


def test_a_file_is_refused_by_its_stated_sizes_before_it_is_unpacked(tmp_path, monkeypatch):
    path = tmp_path / "data.npz"
    np.savez(path, y_train=CLEAN["y_train"])
    with zipfile.ZipFile(path, "a") as archive, archive.open("x_train.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**9, 999, 999)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(UserError, match="does not have the size that it states"):
        load(path)
    monkeypatch.setattr(npz, "MAX_UNPACKED_BYTES", 9999)
    np.savez_compressed(path, **CLEAN)
    with pytest.raises(UserError, match="over the limit"):
        load(path)
    with pytest.raises(UserError, match="Unpack it and give the folder"):
        load(path.rename(tmp_path / "photos.zip"))
