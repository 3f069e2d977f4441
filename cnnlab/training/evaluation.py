"""Scoring a trial's last weights on the test set, and keeping what the report needs of it."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cnnlab.data import Dataset, Split
from cnnlab.files import write_arrays
from cnnlab.models.calling import Variables
from cnnlab.training import hosts
from cnnlab.training.trainer import Trainer

UNEVEN = 1.5  # the largest class over the smallest
MISTAKES_KEPT = 8
THUMBNAIL_SIDE = 96

Scores = dict[str, np.ndarray]


def evaluate(
    trainer: Trainer, seed: int, variables: Variables, folder: Path
) -> dict[str, Any] | None:
    """The trial's status and test scores, or None if its loss is not finite."""
    dataset, scores = trainer.dataset, trainer.score(variables, "test")
    if not np.isfinite(scores["loss"]).all():
        return None
    if early := _before_training(trainer, scores):
        initial = trainer.score(trainer.start(seed).variables, "test")
        scores |= {column: initial[column] for column in early}
    labels, predictions = dataset.test.labels, scores["prediction"]
    result: dict[str, Any] = {"status": "ok", "test_examples": len(labels)}
    if is_uneven(dataset):
        scores["balanced_accuracy"] = balanced_terms(predictions == labels, labels)
        result["majority_rate"] = float(
            np.mean(labels == np.bincount(dataset.train.labels).argmax())
        )
    _store(folder, scores, dataset.test)
    if len(np.unique(predictions)) == 1 and len(np.unique(labels)) > 1:
        problem = f"It calls every test image {dataset.class_names[predictions[0]]!r}."
        result |= {"status": "collapsed", "problem": problem}
    return result | _means("test", scores)


def validate(trainer: Trainer, variables: Variables) -> dict[str, float]:
    """The validation split's part of a row of the curves."""
    scores = trainer.score(variables, "validation")
    for column in _before_training(trainer, scores):
        del scores[column]
    return _means("validation", scores)


def _before_training(trainer: Trainer, scores: Scores) -> list[str]:
    """The columns of the metrics that ask for the initial weights."""
    owners = {column: trainer.config.metrics.get(column.partition("/")[0]) for column in scores}
    return [column for column in scores if getattr(owners[column], "before_training", False)]


def _means(split: str, scores: Scores) -> dict[str, float]:
    names = (name for name in scores if name != "prediction")
    return {f"{split}_{name}": float(scores[name].mean(dtype=np.float64)) for name in names}


def is_uneven(dataset: Dataset) -> bool:
    splits = dataset.train, dataset.test
    sizes = (np.unique(split.labels, return_counts=True)[1] for split in splits)
    return any(counts.max() >= UNEVEN * counts.min() for counts in sizes)


def balanced_terms(correct: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One term for each image. Their mean is the classes' mean recall, and their spread gives its
    standard error: each is that mean, plus the image's own pull on its class's recall.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    recalls = np.bincount(classes, correct) / counts
    weights = len(labels) / len(counts) / counts[classes]
    return recalls.mean() + weights * (correct - recalls[classes])


@hosts.on_first
def _store(folder: Path, scores: Scores, test: Split) -> None:
    write_arrays(folder / "test_scores.npz", scores | {"true_class": test.labels})
    wrong = np.flatnonzero(scores["prediction"] != test.labels)
    worst = wrong[np.argsort(-scores["loss"][wrong], kind="stable")[:MISTAKES_KEPT]]
    pictures = [_thumbnail(image) for image in test.images[worst]] if worst.size else []
    write_arrays(folder / "mistakes.npz", {"examples": worst, "pictures": np.array(pictures)})


def _thumbnail(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image if image.shape[-1] == 3 else image[..., 0])
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return np.asarray(picture)
