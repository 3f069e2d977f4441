"""Counting a study's predictions by class. No array is as large as the classes squared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnnlab.study.stored import StoredVariant

MOST_PAIRS = 10


@dataclass(frozen=True)
class Answers:
    """The true and the predicted class of every test image, in every trial that was ok."""

    truth: np.ndarray
    predictions: np.ndarray
    classes: int

    @staticmethod
    def of(variants: Sequence[StoredVariant], classes: int) -> "Answers":
        scores = [trial.scores for variant in variants for trial in variant.ok]
        truth, predictions = (
            np.concatenate([each[key] for each in scores], dtype=np.int64)
            for key in ("true_class", "prediction")
        )
        return Answers(truth, predictions, classes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """NaN for a class without test images, so that it has no percentages."""
        counts = np.bincount(self.truth, minlength=self.classes)
        return np.where(counts, counts, np.nan)

    def accuracies(self) -> np.ndarray:
        right = np.bincount(self.truth, self.truth == self.predictions, self.classes)
        return 100 * right / self.sizes

    def confusion(self, shown: Sequence[int]) -> np.ndarray:
        """Percent of each true class. A last column has the predictions that are not `shown`."""
        side = len(shown) + 1
        places = np.full(self.classes, len(shown))
        places[list(shown)] = range(len(shown))
        counts = np.bincount(places[self.truth] * side + places[self.predictions], None, side**2)
        return 100 * counts.reshape(side, side)[:-1] / self.sizes[list(shown), None]

    def most_confused(self) -> list[tuple[int, int, float]]:
        """(true class, prediction, percent of the true class), the commonest first."""
        pairs = (self.truth * self.classes + self.predictions)[self.truth != self.predictions]
        codes, counts = np.unique(pairs, return_counts=True)
        truth, predictions = np.divmod(codes, self.classes)
        shares = 100 * counts / self.sizes[truth]
        first = np.argsort(-counts, kind="stable")[:MOST_PAIRS]
        return [(truth[place], predictions[place], shares[place]) for place in first]
