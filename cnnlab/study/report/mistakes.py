"""The test images that each variant got most wrong."""

import io
import statistics
from collections.abc import Iterator

import numpy as np
from PIL import Image

from cnnlab.pages.html import data_uri
from cnnlab.study.findings import Findings
from cnnlab.study.report.blocks import Block, Gallery, Mistake, Note, first_few
from cnnlab.study.stored import StoredTrial, StoredVariant

MOST_MISTAKES = 8
GALLERIES_IN_VIEW = 4
LARGEST_SMALL = 64  # pixels a side; smaller pictures are kept exact, and shown as their pixels


def worst_mistakes(findings: Findings) -> Iterator[Block]:
    variants = findings.study.variants.values()
    galleries = [Gallery(each.name, found) for each in variants if (found := _mistakes(each))]
    if galleries:
        yield Note(
            "Of each seed's worst test images, those that all seeds together got most wrong. Under "
            "each: its true class, what it was most often taken for, and the mean probability "
            "that the true class was given. Some may have a wrong label."
        )
        yield from first_few(galleries, GALLERIES_IN_VIEW)


def _mistakes(variant: StoredVariant) -> list[Mistake]:
    trials = variant.ok
    pictures = {
        int(example): picture
        for trial in trials
        for example, picture in zip(
            trial.mistakes["examples"], trial.mistakes["pictures"], strict=True
        )
    }
    if not pictures:
        return []
    chances = np.exp([-trial.scores["loss"] for trial in trials]).mean(0, dtype=float)
    worst = sorted(pictures, key=lambda example: chances[example])[:MOST_MISTAKES]
    return [_mistake(trials, example, pictures[example], chances[example]) for example in worst]


def _mistake(
    trials: list[StoredTrial], example: int, picture: np.ndarray, chance: float
) -> Mistake:
    names, truth = trials[0].record["data"]["class_names"], trials[0].scores["true_class"][example]
    predictions = (trial.scores["prediction"][example] for trial in trials)
    taken_for = statistics.mode(prediction for prediction in predictions if prediction != truth)
    probability = f"{100 * chance:.2g}%" if chance >= 1e-4 else "<0.01%"
    is_small = max(picture.shape[:2]) <= LARGEST_SMALL
    uri = _uri(picture, "png" if is_small else "jpeg")
    return Mistake(uri, is_small, example, names[truth], names[taken_for], probability)


def _uri(picture: np.ndarray, kind: str) -> str:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, kind)
    return data_uri(content.getvalue(), kind)
