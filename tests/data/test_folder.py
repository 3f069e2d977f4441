import os
import shutil
import signal

import numpy as np
import pytest

from cnnlab import UserError
from cnnlab.data import from_arrays, image_files, listing, load, row_cache
from cnnlab.data.sources import open_source
from tests.data.pictures import encoded, noise, write

TWO = ("train/a/1.png", "train/b/1.png", "test/a/1.png", "test/b/1.png")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my photos"


@pytest.fixture
def decodings(monkeypatch):
    calls, decode = [], image_files.decode
    monkeypatch.setattr(image_files, "decode", lambda *given: calls.append(1) or decode(*given))
    return calls


def stacked(*names):
    return np.stack([noise(name) for name in names])


def test_a_folder_is_the_same_data_as_its_arrays(root):
    arrays = from_arrays(stacked(*TWO[:2]), [0, 1], stacked(*TWO[2:]), [0, 1])
    dataset = load(write(root, *TWO))
    np.testing.assert_array_equal(dataset.test.images, arrays.test.images)
    assert (dataset.fingerprint, dataset.notes) == (arrays.fingerprint, ())


def test_the_training_split_numbers_the_classes_for_all(root):
    write(root, "train/a/1.png", "train/b/1.png", "train/c/1.png", "test/b/1.png", "test/c/1.png")
    dataset = load(root)
    assert (dataset.class_names, dataset.test.labels.tolist()) == (("a", "b", "c"), [1, 2])
    with pytest.raises(UserError, match=r"Only the test split, not training, has: 'd'"):
        load(write(root, "test/d/1.png"))


def test_what_systems_leave_is_ignored_and_any_letter_case_is_read(root):
    clean = load(write(root, *TWO)).fingerprint
    junk = [".ipynb_checkpoints/1.png", ".DS_Store", "._x.jpg", "__MACOSX/a/1.png", "Thumbs.db"]
    write(
        root, *(f"{at}{name}" for at in ("", "train/", "train/a/") for name in junk), content=b"?"
    )
    (root / "train/a/1.png").rename(root / "train/a/A.JPG")
    assert (load(root).fingerprint, load(root).notes) == (clean, ())


@pytest.mark.parametrize(
    "train, test",
    [
        ("Train", "TEST"),
        ("training_set", "testSet"),
        ("trainset", "testset"),
        ("traindata", "valdata"),
        ("pets/train", "pets/test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train", "val"),
        ("train", "Valid"),
        ("TRAIN", "validation"),
    ],
)
def test_other_layouts_give_the_same_data(tmp_path, root, train, test):
    clean = write(tmp_path / "clean", *TWO)
    shutil.copytree(clean / "train", root / train)
    shutil.copytree(clean / "test", root / test)
    assert load(root).fingerprint == load(clean).fingerprint
    assert any("validation split is the test" in n for n in load(root).notes) == (
        "val" in test.lower()
    )


def test_three_splits_stay_three(root):
    dataset = load(write(root, *TWO, "val/b/deeper/1.png"))
    np.testing.assert_array_equal(dataset.validation.images, stacked("val/b/deeper/1.png"))
    assert dataset.validation.labels.tolist() == [1]


def test_a_class_may_be_called_train(root):
    write(root, *(f"{name}/{n}.png" for name in ("bus", "test tube", "train") for n in range(2)))
    assert load(root).class_names == ("bus", "test tube", "train")


def test_classes_that_may_be_one_level_deeper_are_pointed_out(root):
    write(root, *(f"{kind}/{name}/1.png" for kind in ("colour", "masks") for name in "ab"))
    assert "classes are colour, masks, and each has the subfolders a, b." in load(root).notes[0]


def test_both_spellings_of_an_accent_are_one_class(root):
    write(root, "train/caf\u00e9/1.png", "train/b/1.png", "test/cafe\u0301/1.png")
    assert load(root).test.labels.tolist() == [1]


def test_a_missing_test_split_is_stratified_fixed_announced_and_keeps_copies_together(
    tmp_path, root
):
    for name, count in {"a": 30, "b": 10, "c": 1}.items():
        for number in range(count):
            pixels = noise(f"{name}{number}")
            write(root, f"{name}/{number}.png", content=encoded(pixels))
            write(root, f"{name}/copy of {number}.bmp", content=encoded(pixels, "BMP"))
    dataset = load(root)
    assert np.bincount(dataset.test.labels).tolist() == [12, 4]
    assert np.bincount(dataset.train.labels).tolist() == [48, 16, 2]
    assert not {*map(bytes, dataset.train.images)} & {*map(bytes, dataset.test.images)}
    assert "20% of each class (16 images)" in dataset.notes[0]
    assert "too few images to be tested: 'c'" in dataset.notes[1]
    assert load(shutil.copytree(root, tmp_path / "moved")).fingerprint == dataset.fingerprint
    np.testing.assert_array_equal(load(root, 4).test.images, load(dataset, 4).test.images)


def test_test_images_that_training_has_too_are_counted(root):
    write(write(root, *TWO), "test/a/2.bmp", content=encoded(noise(TWO[0]), "BMP"))
    assert "1 of the 3 test images are identical to a training image" in load(root).notes[0]


def test_images_that_lose_most_of_their_levels_to_eight_bits_are_pointed_out(root):
    for name in TWO:
        write(root, name, content=encoded(noise(name, (8, 8)).astype(np.uint16) * 16))
    assert "nearly black: a sample reaches only 16 of 255" in load(root).notes[0]


def test_files_and_folders_that_are_left_out_are_named(root):
    write(root, "train/a/1.png", "train/a/2.png", "train/b/1.png", "train/b/2.png")
    write(root, "train/a/clip.mov", "test/unlabelled.png", "labels.csv", "train/loose.png")
    note = load(root).notes[0].replace(os.sep, "/")
    assert all(name in note for name in ("a/clip.mov", "test/", "labels.csv", "train/loose.png"))


def test_documents_do_not_crowd_folders_and_images_out_of_that_note(root):
    write(root, *TWO, "holdout/a/1.png", "train/loose.png", *(f"{n}.csv" for n in range(6)))
    assert ": holdout/, train/loose.png, 0.csv" in load(root).notes[0].replace(os.sep, "/")


def test_every_unreadable_file_is_named_and_mending_them_decodes_only_them(
    root, decodings, monkeypatch
):
    monkeypatch.setattr(listing, "MAX_FILE_BYTES", 2**16)
    jpeg = encoded(noise("photo", (64, 64, 3)), "JPEG")
    bad = {"half.jpg": jpeg[:1500], "empty.png": b"", "page.jpg": b"<html>", "big.jpg": jpeg * 99}
    for name, content in bad.items():
        write(root, f"train/a/{name}", content=content)
    write(root, *TWO)
    (root / "test/b/link.png").symlink_to("gone.png")
    with pytest.raises(UserError, match="5 of the files") as error:
        load(root, 8)
    causes = ["half.jpg: image file is truncated", "empty.png: the file is empty"]
    causes += ["page.jpg: it is not an image", "big.jpg: it is larger than", "link.png: No such"]
    assert all(cause in str(error.value) for cause in causes)
    decodings.clear()
    write(root, "test/b/gone.png", *(f"train/a/{name}" for name in bad))
    assert (len(load(root, 8).train), len(decodings)) == (6, 6)


@pytest.mark.parametrize(
    "names, message",
    [
        (["a/1.png", "b/notes.txt", "c/.keep"], "have no images: 'b', 'c'"),
        ([*TWO[:3], "test/b/.keep"], "no images in the test split: 'b'"),
        (["a/1.png", "a/2.png"], "only the class 'a'"),
        (["1.png", "2.png"], "no class folders"),
        (["train/cat.1.png", "test/1.png"], "no training split with classes"),
        (["val/a/1.png", "test/a/1.png"], "no training split with classes"),
        ([name.replace("train", "trainval") for name in TWO], "no training split with classes"),
        (["a/train/1.png", "a/test/1.png", "b/train/1.png"], "a would be a class, but it holds"),
        ([*TWO, "training/a/1.png"], "Both .* look like the train split"),
        (["a/1.png", "b/1.png"], "No class has two different images"),
    ],
)
def test_a_folder_that_cannot_be_trained_on_is_refused_by_its_cause(root, names, message):
    with pytest.raises(UserError, match=message):
        load(write(root, *names))


def test_links_are_followed_but_not_in_circles(tmp_path, root):
    write(root, *TWO)
    (root / "train/c").symlink_to(write(tmp_path / "elsewhere", "1.png"))
    assert load(root).class_names == ("a", "b", "c")
    (root / "train/a/up").symlink_to(root / "train")
    with pytest.raises(UserError, match="a link to a folder that holds it"):
        load(root)


@pytest.mark.parametrize(
    "shapes, image_size, stored, seen",
    [
        ([(28, 28), (28, 28)], None, (28, 28, 1), (28, 28, 1)),
        ([(28, 28), (28, 28)], 64, (28, 28, 1), (64, 64, 1)),
        ([(20, 40), (20, 40, 3)], None, (20, 40, 3), (20, 40, 3)),
        ([(20, 40), (20, 40)], 16, (16, 16, 1), (16, 16, 1)),
        ([(20, 40), (40, 20)], None, (224, 224, 1), (224, 224, 1)),
        ([(240, 300, 3), (240, 300, 3)], None, (224, 224, 3), (224, 224, 3)),
    ],
)
def test_the_shape_follows_from_the_files(root, shapes, image_size, stored, seen):
    for name, shape in zip(TWO, shapes * 2, strict=True):
        write(root, name, content=encoded(noise(name, shape)))
    dataset = load(root, image_size)
    assert (dataset.stored_shape, dataset.image_shape) == (stored, seen)


def test_the_cache_decodes_once_and_notices_every_kind_of_change(root, decodings):
    first = load(write(root, *TWO))
    assert (load(root).fingerprint, len(decodings)) == (first.fingerprint, 4)

    changed, source = root / TWO[0], open_source(root).fingerprint
    before = changed.stat()
    changed.write_bytes(encoded(noise("other")).ljust(before.st_size))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(load(root).train.images, stacked("other", TWO[1]))
    assert open_source(root).fingerprint != source

    (root / TWO[2]).unlink()
    write(root, "train/0/1.png", "test/a/2.png")
    dataset = load(root)
    np.testing.assert_array_equal(dataset.test.images, stacked("test/a/2.png", TWO[3]))
    assert (dataset.test.labels.tolist(), len(decodings)) == ([1, 2], 7)


def test_a_cache_that_was_cut_off_goes_on_and_old_rows_do_not_pile_up(
    tmp_path, root, decodings, monkeypatch
):
    monkeypatch.setenv("CNNLAB_CACHE_DIR", str(tmp_path / "cache"))
    whole = load(write(root, *TWO)).fingerprint
    (pixels,) = tmp_path.glob("cache/decoded/*/8x8x3/pixels")
    os.truncate(pixels, 2 * 192 + 50)
    assert (load(root).fingerprint, len(decodings)) == (whole, 6)
    np.testing.assert_array_equal(load(root).test.images, stacked(*TWO[2:]))
    for number in range(6):
        for name in TWO:
            os.utime(root / name, (number, number))
        assert load(root).fingerprint == whole
        assert pixels.stat().st_size <= 3 * 4 * 192


def test_a_full_disk_is_found_before_decoding(root, monkeypatch):
    usage = shutil.disk_usage(write(root, *TWO))._replace(free=500)
    monkeypatch.setattr(row_cache.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match="smaller image_size, or CNNLAB_CACHE_DIR"):
        load(root)


def test_processes_decode_the_same_from_a_script_without_a_main_guard(python, tmp_path, root):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom cnnlab.data import load, workers\n"
        "workers.FILES_WORTH_PROCESSES = 0\n"
        "print(load(sys.argv[1]).fingerprint, 'jax' in sys.modules)"
    )
    done = python(script, write(root, *TWO), CNNLAB_CACHE_DIR=str(tmp_path / "cache"))
    assert (done.stdout, done.stderr) == (f"{load(root).fingerprint} False\n", "")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_workers_end_with_their_parent(python, name):
    """`python` returns only once every process that shares the output has ended."""
    script = (
        "import os, signal, time\nfrom cnnlab.data import workers\n"
        "workers.FILES_WORTH_PROCESSES = 0\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def work(part):\n"
        f"    if part == [0]: os.kill(os.getppid(), signal.{name})\n"
        "    time.sleep(20); print('still working', flush=True); os._exit(0)\n"
        "list(workers.in_parts(work, [0, 1], 1))"
    )
    done = python("-c", script, check=False)
    assert (done.returncode, done.stdout) == (-getattr(signal, name), "")


def test_a_class_called_train_with_subfolders_is_not_taken_for_the_split(root):
    write(root, "bus/1.png", "car/1.png", "train/diesel/1.png", "train/steam/1.png")
    with pytest.raises(UserError, match="training split, or a class like bus, car"):
        load(root)
