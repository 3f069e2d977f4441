"""What a study's trials support: an estimate for each variant and a verdict on each comparison."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cnnlab.phrases import counted
from cnnlab.study import statistics
from cnnlab.study.caveats import caveats
from cnnlab.study.measures import Measure, measures_in
from cnnlab.study.statistics import Estimate
from cnnlab.study.stored import StoredTrial, StoredVariant, Study


@dataclass(frozen=True)
class Comparison:
    """`variant` minus `reference`, in points for a measure in percent.

    The verdict is "better", "worse", "equivalent" or "unresolved"; "higher" or "lower" for a
    metric of the user's own; or "withheld", with the reason in `detail`.
    """

    variant: str
    reference: str
    measure: Measure
    verdict: str
    detail: str = ""
    difference: Estimate | None = None
    interval: tuple[float, float] | None = None
    margin: float | None = None
    seeds_needed: int | None = None
    caveats: tuple[str, ...] = ()  # what else differs between the two

    @property
    def numbers(self) -> str:
        """Such as "+0.31 points (-0.12 to +0.74)"."""
        if self.difference is None:
            return ""
        text = self.measure.text(self.difference.mean, "+") + " points" * self.measure.in_percent
        ends = [self.measure.text(end, "+") for end in self.interval or ()]
        return f"{text} ({' to '.join(ends)})" if ends else text

    def __str__(self) -> str:
        finding = ", ".join(filter(None, [self.verdict, self.numbers]))
        return f"{self.variant} against {self.reference}: {finding}. {self.detail}".strip()


@dataclass(frozen=True)
class Findings:
    study: Study
    measures: list[Measure]  # accuracy first
    estimates: dict[tuple[str, str], Estimate]  # by (variant, measure's name), of the ok trials
    comparisons: list[Comparison]  # by measure

    def on(self, measure: Measure) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.measure == measure]


def find(study: Study) -> Findings:
    variants = study.variants.values()
    own = (name for variant in variants for name in variant.config["metrics"])
    measures = measures_in((column for row in study.rows for column in row), own)
    estimates = {
        (variant.name, measure.name): Estimate.of(scores, _one_answer(variant, measure))
        for variant in variants
        for measure in measures
        if (scores := _scores(variant.ok, measure)) is not None and np.isfinite(scores).all()
    }
    comparisons = [found for measure in measures for found in _comparisons(study, measure)]
    return Findings(study, measures, estimates, comparisons)


def common_caveats(comparisons: list[Comparison]) -> list[str]:
    """Those that hold for all of several comparisons, and so need saying only once."""
    each = [comparison.caveats for comparison in comparisons if comparison.difference]
    counts = Counter(caveat for caveats in each for caveat in caveats)
    return [caveat for caveat, count in counts.items() if 1 < count == len(each)]


def _comparisons(study: Study, measure: Measure) -> Iterator[Comparison]:
    for names in study.comparisons:
        pair = [study.variants[name] for name in names]
        if measure.name == "accuracy" or all(_have(side.ok, measure) for side in pair):
            yield _compare(study, measure, *pair)


def _compare(
    study: Study, measure: Measure, variant: StoredVariant, reference: StoredVariant
) -> Comparison:
    subject = variant.name, reference.name, measure
    if trouble := [text for side in (variant, reference) for text in _trouble(side)]:
        return Comparison(*subject, "withheld", f"{'; '.join(trouble)}.")
    if _definition(variant, measure) != _definition(reference, measure):
        return Comparison(*subject, "withheld", "The two measure it in different ways.")
    difference = _difference(variant, reference, measure)
    if difference is not None and not np.isfinite(difference.mean):
        return Comparison(*subject, "withheld", "Some of its values are not finite.")
    margin = study.margins.get(
        measure.name, study.margins["accuracy"] if measure.in_percent else None
    )
    others = caveats(variant, reference)
    found = partial(Comparison, *subject, difference=difference, margin=margin, caveats=others)
    if waiting := variant.waiting + reference.waiting:
        to_go = counted(waiting, "trial")
        return found("withheld", f"The study is unfinished, with {to_go} of these two to go.")
    assert difference is not None
    looks = study.looks.get(frozenset([variant.name, reference.name]), [])
    look = 1 + sum(seeds < difference.seeds for seeds in looks)
    rate, next_rate = (statistics.error_rate(study.comparisons_in_all, n) for n in (look, look + 1))
    if (interval := difference.interval(rate)) is None:
        return found("withheld", "One seed cannot tell it from chance.")

    outcome, detail, needed = statistics.outcome(interval, margin), "", None
    if outcome == "unresolved":
        needed = statistics.seeds_needed(difference, margin, next_rate)
        detail = _advice(needed, statistics.test_set_growth(difference, margin, next_rate))
    elif margin is not None and max(map(abs, interval)) < margin:
        detail = f"That is within the margin of {margin:g}{' points' * measure.in_percent}."
    if len(variant.ok[0].scores[measure.name]) == 1:
        detail = f"{detail} The interval is over seeds only, without the test set's luck.".strip()
    return found(measure.judge(outcome), detail, interval=interval, seeds_needed=needed)


def _definition(variant: StoredVariant, measure: Measure) -> object:
    """Whatever of the config says how the measure is taken."""
    config = variant.config
    if measure.name == "own_loss":
        return config["loss"], config["label_smoothing"]
    if measure.is_own_metric:
        return config["metrics"].get(measure.name)
    return config["test_transforms"].get(measure.name.rpartition("_")[0])


def _advice(seeds: int | None, growth: float) -> str:
    if seeds:
        return f"About {float(f'{seeds:.2g}'):,.0f} seeds would resolve it, if it stays this size."
    if growth < 1:
        return f"It would take more than {statistics.MOST_SEEDS:,} seeds."
    if growth == np.inf:
        return "No difference shows, and only a margin could make that a verdict."
    larger = f"a test set at least {math.ceil(10 * growth) / 10:,g} times as large"
    return f"If it stays this size, seeds cannot resolve it, only {larger}."


def _trouble(variant: StoredVariant) -> list[str]:
    counts = Counter(trial.row["status"] for trial in variant.trials if not trial.is_ok)
    total = counted(len(variant.trials), "trial")
    return [f"{count} of {total} of {variant.name} {status}" for status, count in counts.items()]


def _difference(
    variant: StoredVariant, reference: StoredVariant, measure: Measure
) -> Estimate | None:
    """Paired by seed, and also by example where both had the same test set."""
    by_seed = [{trial.row["seed"]: trial for trial in side.ok} for side in (variant, reference)]
    seeds = [seed for seed in by_seed[0] if seed in by_seed[1]]
    ours, theirs = (_scores([side[seed] for seed in seeds], measure) for side in by_seed)
    if ours is None or theirs is None:
        return None
    if variant.config["dataset"] == reference.config["dataset"] and ours.shape == theirs.shape:
        return Estimate.of(ours - theirs, _one_answer(variant, measure))
    first = Estimate.of(ours, _one_answer(variant, measure))
    return first.minus_independent(Estimate.of(theirs, _one_answer(reference, measure)))


def _one_answer(variant: StoredVariant, measure: Measure) -> float:
    """The most points that one test image is worth."""
    counts = np.unique(variant.ok[0].scores["true_class"], return_counts=True)[1]
    if measure.name == "balanced_accuracy":
        return float(100 / len(counts) / counts.min())
    return float(100 / counts.sum()) if measure.in_percent else 0.0


def _have(trials: list[StoredTrial], measure: Measure) -> bool:
    return bool(trials) and all(f"test_{measure.name}" in trial.row for trial in trials)


def _scores(trials: list[StoredTrial], measure: Measure) -> np.ndarray | None:
    """(seeds, examples), if there are trials and they have the measure."""
    if not _have(trials, measure):
        return None
    return measure.scale * np.array([trial.scores[measure.name] for trial in trials], np.float64)
