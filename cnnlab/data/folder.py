"""A folder of images: `CLASS/*`, or folders such as `train/` and `test/` above the classes."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cnnlab.data.assembly import split_called
from cnnlab.data.image_files import ImageFiles, Survey
from cnnlab.data.listing import File, files_in, is_image_name, spelling, visible_entries
from cnnlab.data.row_cache import Encoded
from cnnlab.errors import UserError

LAYOUT = "cnnlab expects CLASS/*.jpg, or train/CLASS/*.jpg beside test/CLASS/*.jpg."


Classes = dict[str, list[File]]


def from_folder(root: Path) -> ImageFiles:
    root, left_out = root.resolve(), list[str]()
    top = _inside_wrappers(root, left_out)
    folders = _splits(top, left_out)
    splits = {name: _classes(path, left_out) for name, path in folders.items()}
    class_names = _checked_class_names(top, splits)
    numbers = {name: number for number, name in enumerate(class_names)}
    places: dict[Encoded, tuple[str, int]] = {
        file: (split, numbers[name])
        for split, classes in splits.items()
        for name, files in classes.items()
        for file in files
    }
    survey = Survey.of(str(root), list(places))
    readable = [places[file] for file in survey.files]
    roles = np.array([split for split, _ in readable], str)
    labels = np.array([label for _, label in readable], np.int32)
    notes = _left_out_note(root, left_out)
    if shared := _shared_subfolders(folders["train"]):
        notes += (
            f"The classes are {_first_few(class_names)}, and each has the subfolders "
            f"{_first_few(shared)}. If those are the classes, move them up a level.",
        )
    return ImageFiles(root.name, str(root), class_names, survey, labels, roles, notes)


def _folders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in visible_entries(folder) if entry.is_dir()]


def _loose_files(folder: Path) -> list[str]:
    return [entry.path for entry in visible_entries(folder) if not entry.is_dir()]


def _inside_wrappers(folder: Path, left_out: list[str]) -> Path:
    """Unpacking an archive often leaves a folder around the real one."""
    while len(inner := _folders(folder)) == 1 and _folders(inner[0]) and not inner[0].is_symlink():
        left_out += _loose_files(folder)
        folder = inner[0]
    return folder


def _splits(top: Path, left_out: list[str]) -> dict[str, Path]:
    """A folder called "train" is a split if it holds classes. Otherwise it may show trains."""
    called = {folder: _split_in_name(folder.name) for folder in _folders(top)}
    with_classes = {folder: split for folder, split in called.items() if split and _folders(folder)}
    if "train" not in with_classes.values():
        only_splits = len(called) > 1 and all(called.values())
        if len(with_classes) > 1 or only_splits or (with_classes and _shared_subfolders(top)):
            raise UserError(f"{top} has splits, but no training split with classes in it. {LAYOUT}")
        for folder in called:
            inner = {split_called(subfolder.name) for subfolder in _folders(folder)} - {None}
            if len(inner) > 1:
                raise UserError(f"{folder} would be a class, but it holds splits. {LAYOUT}")
        return {"train": top}
    others = [folder for folder, split in called.items() if not split]
    holding_images = [f.name for f in others if any(map(is_image_name, _loose_files(f)))]
    if len(with_classes) == 1 and len(holding_images) > 1:
        (train,) = with_classes
        raise UserError(
            f"{train} could be the training split, or a class like {_first_few(holding_images)}. "
            "If it is the split, name it as the data set. If it is a class, rename it."
        )
    left_out += [*_loose_files(top), *(f"{f}{os.sep}" for f in called if f not in with_classes)]
    splits: dict[str, Path] = {}
    for folder, split in with_classes.items():
        if split in splits:
            raise UserError(f"Both {splits[split]} and {folder} look like the {split} split.")
        doubled = folder / folder.name
        splits[split] = doubled if _folders(folder) == [doubled] else folder
    return splits


def _split_in_name(name: str) -> str | None:
    """Also in names such as "seg_train", "test set" and "testdata"."""
    words = re.findall("[A-Za-z][a-z]+|[A-Z]+", re.sub("(?i)set|data|images|imgs", " ", name))
    return next(filter(None, map(split_called, words)), None)


def _shared_subfolders(folder: Path) -> list[str]:
    """The names that each of its folders has in it, if there are enough to be classes."""
    each = [{spelling(inner.name) for inner in _folders(outer)} for outer in _folders(folder)]
    shared = sorted(set.intersection(*each)) if len(each) > 1 else []
    return shared if len(shared) > 1 else []


def _classes(split: Path, left_out: list[str]) -> Classes:
    left_out += _loose_files(split)
    classes: Classes = {}
    for folder in _folders(split):
        images = classes.setdefault(spelling(folder.name), [])
        for file in files_in(folder, (split.resolve(),)):
            if is_image_name(file.path):
                images.append(file)
            else:
                left_out.append(file.path)
    return classes


def _checked_class_names(top: Path, splits: dict[str, Classes]) -> tuple[str, ...]:
    """The training split numbers the classes for all."""
    train, problems = splits["train"], []
    if len(train) < 2:
        found = f"only the class {next(iter(train))!r}" if train else "no class folders"
        problems.append(f"It has {found}, and a classifier needs at least two. {LAYOUT}")
    for split, classes in splits.items():
        if empty := [name for name, files in classes.items() if not files]:
            where = f" in the {split} split" * (len(splits) > 1)
            problems.append(f"These classes have no images{where}: {_listed(empty)}.")
        if unseen := [name for name in classes if name not in train]:
            problems.append(f"Only the {split} split, not training, has: {_listed(unseen)}.")
    if problems:
        raise UserError(f"Cannot train on {top}. {' '.join(problems)}")
    return tuple(train)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _left_out_note(root: Path, paths: list[str]) -> tuple[str, ...]:
    """Folders and images come first, so that a few stray documents cannot hide them."""
    if not paths:
        return ()
    paths = sorted(paths, key=lambda path: (not path.endswith(os.sep), not is_image_name(path)))
    names = [path.removeprefix(f"{root}{os.sep}") for path in paths]
    return (f"Left out, as not images or not in a class: {_first_few(names)}.",)


def _first_few(names: Sequence[str], count: int = 5) -> str:
    return ", ".join(names[:count]) + f" and {len(names) - count:,} more" * (len(names) > count)
