"""Intervals and verdicts that allow for both the seeds and the finite test set.

docs/statistics.md explains the method.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

ERROR_RATE = 0.05
FIRST_LOOKS_SHARE = 0.8
MOST_SEEDS = 1000  # that are ever suggested

Outcome = Literal["higher", "lower", "equivalent", "unresolved"]


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds and test examples, with the two parts of its uncertainty."""

    by_seed: tuple[float, ...]
    test_variance: float  # of the mean, from the choice of test examples: seeds do not lower it
    least_spread: float = 0.0  # over seeds, that the luck on single examples alone would cause
    one_answer: float = 0.0  # how far one example can move the mean, where that is known

    @staticmethod
    def of(scores: np.ndarray, one_answer: float = 0.0) -> "Estimate":
        """From (seeds, examples) scores, as a two-way layout with both factors random."""
        seeds, examples = scores.shape
        by_seed = scores.mean(1, dtype=np.float64)
        if min(seeds, examples) < 2:
            return Estimate(tuple(by_seed.tolist()), 0.0, one_answer=one_answer)
        by_example = scores.mean(0, dtype=np.float64)
        residuals = scores - by_seed[:, None] - by_example + by_seed.mean()
        noise = np.square(residuals).sum() / ((seeds - 1) * (examples - 1))
        # A single trial's luck on an example is in the spread over seeds already.
        test_variance = max(0.0, by_example.var(ddof=1) - noise / seeds) / examples
        least_spread = math.sqrt(noise / examples)
        return Estimate(tuple(by_seed.tolist()), float(test_variance), least_spread, one_answer)

    def minus_independent(self, other: "Estimate") -> "Estimate":
        """The difference by seed, for two estimates from different test examples."""
        by_seed = tuple(a - b for a, b in zip(self.by_seed, other.by_seed, strict=True))
        least_spread = math.hypot(self.least_spread, other.least_spread)
        one_answer = max(self.one_answer, other.one_answer)
        return Estimate(by_seed, self.test_variance + other.test_variance, least_spread, one_answer)

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def mean(self) -> float:
        return float(np.mean(self.by_seed))

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std(self.by_seed, ddof=1)) if self.seeds > 1 else None

    def interval(self, error_rate: float = ERROR_RATE) -> tuple[float, float] | None:
        if self.seeds < 2:
            return None
        reach = float(self.reach(error_rate, self.seeds))
        return self.mean - reach, self.mean + reach

    def reach(self, error_rate: float, seeds: np.ndarray | float) -> np.ndarray:
        """Half the interval's width, were there this many seeds.

        Each part gets its own quantile (Banerjee's bound), since a few seeds can happen to agree.
        On a small test set they can even tie, which `least_spread` is for.
        """
        level = 1 - error_rate / 2
        t, z = special.stdtrit(seeds - 1, level), special.ndtri(level)
        from_seeds = np.maximum(t * (self.spread or 0.0), z * self.least_spread) / np.sqrt(seeds)
        return np.hypot(from_seeds, math.hypot(*self.reach_of_test_set(error_rate)))

    def reach_of_test_set(self, error_rate: float) -> tuple[float, float]:
        """For the variation that it shows, and for cases too rare to be in it (the rule of 3)."""
        shown = special.ndtri(1 - error_rate / 2) * math.sqrt(self.test_variance)
        return float(shown), math.log(2 / error_rate) * self.one_answer


def error_rate(comparisons: int, look: int) -> float:
    """One comparison's share of the 5% at a study's `look`th number of seeds, counted from 1.

    The shares of all looks add up to 1, so adding seeds until a verdict appears is safe.
    """
    share = FIRST_LOOKS_SHARE if look == 1 else (1 - FIRST_LOOKS_SHARE) / (look * (look - 1))
    return ERROR_RATE * share / comparisons


def outcome(interval: tuple[float, float], margin: float | None) -> Outcome:
    low, high = interval
    if low > 0 or high < 0:
        return "higher" if low > 0 else "lower"
    return "equivalent" if margin is not None and max(-low, high) < margin else "unresolved"


def seeds_needed(difference: Estimate, margin: float | None, error_rate: float) -> int | None:
    """The fewest that would resolve it, if its mean and spread stay. None if no number would."""
    counts = np.arange(difference.seeds + 1, max(MOST_SEEDS, 2 * difference.seeds) + 1)
    enough = counts[difference.reach(error_rate, counts) < _room(difference, margin)]
    return int(enough[0]) if enough.size else None


def test_set_growth(difference: Estimate, margin: float | None, error_rate: float) -> float:
    """How many times larger the test set must be for any number of seeds to resolve it."""
    room, (shown, unseen) = _room(difference, margin), difference.reach_of_test_set(error_rate)
    # The root of: shown² / growth + (unseen / growth)² = room²
    return (
        (shown**2 + math.hypot(shown**2, 2 * room * unseen)) / (2 * room**2) if room else math.inf
    )


def _room(difference: Estimate, margin: float | None) -> float:
    """The widest reach that leaves out zero, or else stays inside the margin."""
    size = abs(difference.mean)
    return max(size, (margin or 0.0) - size)
