"""Counting a study's predictions by class. No array is as large as the classes squared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnnlab.study.stored import StoredTrial, StoredVariant

MOST_PAIRS = 10


@dataclass(frozen=True)
class Answers:
    """How often each pair of a true and a predicted class occurs, in the trials that were ok."""

    truth: np.ndarray
    predictions: np.ndarray
    counts: np.ndarray
    classes: int

    @staticmethod
    def of(variants: Sequence[StoredVariant], classes: int) -> "Answers":
        def count(trial: StoredTrial) -> tuple[np.ndarray, np.ndarray]:
            truth = trial.scores["true_class"].astype(np.int64)
            return np.unique(truth * classes + trial.scores["prediction"], return_counts=True)

        codes, counts = np.hstack([count(trial) for variant in variants for trial in variant.ok])
        pairs, places = np.unique(codes, return_inverse=True)
        return Answers(pairs // classes, pairs % classes, np.bincount(places, counts), classes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """NaN for a class without test images, so that it has no percentages."""
        counts = np.bincount(self.truth, self.counts, self.classes)
        return np.where(counts, counts, np.nan)

    def accuracies(self) -> np.ndarray:
        right = np.bincount(
            self.truth, self.counts * (self.truth == self.predictions), self.classes
        )
        return 100 * right / self.sizes

    def confusion(self, shown: Sequence[int]) -> np.ndarray:
        """Percent of each true class. A last column has the predictions that are not `shown`."""
        side = len(shown) + 1
        places = np.full(self.classes, len(shown))
        places[list(shown)] = range(len(shown))
        cells = places[self.truth] * side + places[self.predictions]
        counts = np.bincount(cells, self.counts, side**2)
        return 100 * counts.reshape(side, side)[:-1] / self.sizes[list(shown), None]

    def most_confused(self) -> list[tuple[int, int, float]]:
        """(true class, prediction, percent of the true class), the commonest first."""
        wrong = np.flatnonzero(self.truth != self.predictions)
        first = wrong[np.argsort(-self.counts[wrong], kind="stable")[:MOST_PAIRS]]
        shares = 100 * self.counts / self.sizes[self.truth]
        return [(self.truth[place], self.predictions[place], shares[place]) for place in first]
