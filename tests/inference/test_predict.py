import csv
import dataclasses
import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import cnnlab
from cnnlab import UserError
from cnnlab.cli import main
from cnnlab.inference.files import find_images
from cnnlab.inference.framing import Framing


@pytest.fixture(scope="module")
def net(study):
    return cnnlab.load(study / "runs/ours/seed_0")


@pytest.fixture
def photo(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).resize((30, 20)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def predict(study, *arguments, variant="ours"):
    return main(
        ["predict", "--run", str(study / "runs" / variant / "seed_0"), *map(str, arguments)]
    )


@pytest.mark.parametrize("variant", ["ours", "plain"])
def test_a_trials_test_images_give_its_recorded_scores(study, tmp_path, monkeypatch, variant):
    # As in the trial, since how bfloat16 rounds depends on the batch size.
    monkeypatch.setattr("cnnlab.inference.predictor.MOST_IMAGES", 8)
    assert predict(study, study / "test", "--csv", tmp_path / "out.csv", variant=variant) == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert list(rows[0])[:5] == ["path", "label", "probability", "label_2", "probability_2"]
    assert "'=1+1" in rows[0].values()  # and not a formula
    truths = [Path(row["path"]).parent.name for row in rows]
    chances = [
        {row[f"label{k}"].lstrip("'"): float(row[f"probability{k}"]) for k in ("", "_2", "_3")}
        for row in rows
    ]
    trial = study / "runs" / variant / "seed_0"
    right = [next(iter(each)) == truth for each, truth in zip(chances, truths, strict=True)]
    recorded = json.loads((trial / "result.json").read_text())
    assert np.mean(right) == pytest.approx(recorded["test_accuracy"])
    losses = [-np.log(each[truth]) for each, truth in zip(chances, truths, strict=True)]
    np.testing.assert_allclose(losses, np.load(trial / "test_scores.npz")["loss"], atol=2e-5)


def test_bad_files_are_named_and_the_rest_predicted(study, photo, tmp_path, capsys):
    folder = tmp_path / "mixed"
    (folder / ".hidden").mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    for name in ("A.JPG", "z\x1b[31m.png", ".hidden/x.png", "._A.JPG"):
        shutil.copy(photo, folder / name)
    (folder / "half.png").write_bytes(photo.read_bytes()[:200])
    (folder / "nothing.jpg").touch()
    (folder / "notes.txt").write_text("not an image")
    assert predict(study, folder, tmp_path / "empty", tmp_path / "typo.jpg", "--top", 1) == 1
    out, errors = capsys.readouterr()
    names = [line.split()[0].rpartition(os.sep)[2] for line in out.splitlines()]
    assert names == ["path", "A.JPG", "z\\x1b[31m.png"]
    for problem in (
        "half.png: ",
        "nothing.jpg: ",
        "empty: it holds no images",
        "typo.jpg: No such",
    ):
        assert problem in errors
    assert predict(study, folder / "half.png") == 2


def test_a_folder_that_cannot_be_listed_costs_only_itself(tmp_path, monkeypatch):
    for name in ("a.jpg", "locked/b.jpg", "open/c.jpg", "z.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "moved.jpg").symlink_to(tmp_path / "nowhere")

    def scandir(folder, real=os.scandir):  # permissions do not stop root
        if Path(folder).name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(folder)

    problems = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        found = find_images([tmp_path], problems.append)
    assert [Path(file.path).name for file in found] == ["a.jpg", "c.jpg", "z.jpg"]
    assert [problem.removeprefix(f"{tmp_path}{os.sep}") for problem in problems] == [
        "locked: Permission denied",
        "loop: it is a link to a folder that holds it",
        "moved.jpg: No such file or directory",
    ]


def test_predictions_are_written_through_a_link(study, photo, tmp_path):
    (tmp_path / "real.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    assert predict(study, "--csv", tmp_path / "link.csv", photo) == 0
    assert (tmp_path / "link.csv").is_symlink()
    assert "photo.png" in (tmp_path / "real.csv").read_text("utf-8")


def test_only_earlier_predictions_are_replaced(study, photo, tmp_path, capsys):
    before = photo.read_bytes()
    assert predict(study, "--csv", photo, study / "test") == 2
    assert "holds no predictions" in capsys.readouterr().err
    assert photo.read_bytes() == before
    (tmp_path / "old.csv").write_text("path,label,probability\nold,old,1\n")
    assert predict(study, "--csv", tmp_path / "old.csv", photo) == 0
    assert "old" not in (tmp_path / "old.csv").read_text("utf-8").replace(str(tmp_path), "")


def test_every_form_of_an_image_gives_the_same(net, photo, tmp_path):
    with Image.open(photo) as image:
        pixels, exif = np.asarray(image), Image.Exif()
        exif[0x0112] = 6
        image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.png", exif=exif)
    with Image.open(tmp_path / "sideways.png") as sideways:
        rgba = np.dstack([pixels, np.full((20, 30), 255, np.uint8)])
        forms = [photo, str(tmp_path / "sideways.png"), sideways, pixels, pixels[None] / 255, rgba]
        probabilities = net(forms)
        assert sideways.size == (20, 30)
    np.testing.assert_allclose(probabilities, np.tile(net(photo), (6, 1)), atol=1e-6)
    np.testing.assert_allclose(net.probabilities(net.images(photo)), net(photo), atol=1e-5)
    assert not np.allclose(net(pixels[::-1]), net(photo), atol=1e-4)
    np.testing.assert_allclose(net(pixels[..., 0]), net(pixels[..., [0, 0, 0]]))
    with pytest.raises(UserError, match="Give raw pixels"):
        net(pixels / 128 - 1)
    with pytest.raises(UserError, match=r"typo\.png"):
        net([photo, tmp_path / "typo.png"])


def test_an_image_with_its_channels_first_is_not_three_grey_ones(net):
    with pytest.raises(UserError, match="channels first"):
        net(np.zeros((3, 8, 8), np.uint8))
    assert len(net(np.zeros((3, 8, 8, 1), np.uint8))) == 3


def test_a_copy_with_other_weights_predicts_with_them(net, photo):
    assert not np.allclose(net(photo), 1 / 3, atol=1e-4)
    blank = dataclasses.replace(net, variables=jax.tree.map(np.zeros_like, net.variables))
    np.testing.assert_allclose(blank(photo), 1 / 3, atol=1e-6)


def test_batches_keep_their_order(net, study, monkeypatch):
    whole = net(study / "test")
    monkeypatch.setattr("cnnlab.inference.predictor.MOST_IMAGES", 8)
    np.testing.assert_allclose(net(study / "test"), whole, atol=1e-6)


def test_two_devices_give_the_same(net, study, tmp_path, python):
    script = (
        "import sys, cnnlab, numpy; numpy.save(sys.argv[3], cnnlab.load(sys.argv[1])(sys.argv[2]))"
    )
    python("-c", script, net.source, study / "test", tmp_path / "p.npy", devices=2)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), net(study / "test"), atol=1e-6)


def test_a_crop_fraction_cuts_out_the_centre():
    pixels = np.arange(8 * 12, dtype=np.uint8).reshape(8, 12, 1)
    np.testing.assert_array_equal(Framing((4, 4, 1), 0.5).of_pixels(pixels), pixels[2:6, 4:8])


def interrupt(trial):
    shutil.rmtree(trial / "checkpoints")
    (trial / "result.json").unlink()


def diverge(trial):
    (trial / "result.json").write_text('{"status": "diverged"}')


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda trial: (trial / "config.json").unlink(), "not a trial's folder"),
        (interrupt, "has not finished"),
        (lambda trial: shutil.rmtree(trial / "checkpoints"), "was deleted"),
        (lambda trial: (trial / "checkpoints/weights.npz").write_bytes(b"PK"), "is damaged"),
        (lambda trial: (trial / "preprocessing.npz").write_bytes(b"PK"), "preprocessing.npz"),
        (lambda trial: (trial / "config.json").write_text('{"format_version": 99}'), "Upgrade"),
        (diverge, "diverged"),
    ],
)
def test_a_spoilt_trial_is_an_error_and_never_random_weights(study, tmp_path, spoil, message):
    spoil(shutil.copytree(study / "runs/ours/seed_0", tmp_path / "trial"))
    with pytest.raises(UserError, match=message):
        cnnlab.load(tmp_path / "trial")


def test_a_study_points_to_its_trials(study):
    with pytest.raises(UserError, match=r"Did you mean .*ours.seed_0"):
        cnnlab.load(study / "runs")


def test_flags_that_are_missing_or_clash(capsys):
    assert main(["predict", "x.jpg"]) == main(["visualize", "--run=a", "--pretrained=b"]) == 2
    assert capsys.readouterr().err.count("Give one of --run") == 2
    assert main(["predict", "--run=a"]) == main(["export", "--run=a"]) == 2


def test_help_does_not_wait_for_jax(python):
    script = """if True:
        import sys, cnnlab.cli
        for command in ("predict", "visualize", "export"):
            cnnlab.cli.main([command, "--help"])
        assert "jax" not in sys.modules
    """
    assert python("-c", script).stdout.count("--run ") >= 3
