"""The method against SciPy and worked cases, and its error rates by simulation."""

import numpy as np
import pytest
from scipy import stats

from cnnlab.study import looks, statistics
from cnnlab.study.statistics import Estimate, error_rate, outcome
from cnnlab.training.evaluation import balanced_terms

STUDIES = 1000
FOUND = ("higher", "lower")
# The noise of seeds, and how far the two variants differ in which examples they find hard.
WORLDS = {"seeds": (0.1, 0.0), "test set": (0.0, 1.0), "both": (0.05, 0.5), "neither": (0.0, 0.0)}


def differences(generator, seeds, world="both", gain=0.0, examples=400):
    """(seeds, examples) differences in accuracy, in points. Each study draws its own test set.

    An answer is right when a sum of normal parts is above zero, which it is about 85% of the time.
    """
    by_seed, by_example = WORLDS[world]
    normal = generator.standard_normal
    ease = 2.2 + 2 * normal(examples)
    parts = by_example * normal((2, 1, examples)) + by_seed * normal((2, seeds, 1))
    right = ease + parts + 0.5 * normal((2, seeds, examples)) > np.array([-gain, 0])[:, None, None]
    return 100.0 * right[0] - 100.0 * right[1]


def verdict(scores, comparisons=1, look=1, margin=None):
    return outcome(Estimate.of(scores).interval(error_rate(comparisons, look)), margin)


def test_without_test_set_noise_it_is_scipys_paired_t_interval():
    ours, theirs = np.array([90.1, 90.9, 90.4, 91.3]), np.array([90.0, 90.2, 90.1, 90.3])
    expected = stats.ttest_rel(ours, theirs).confidence_interval(0.95)
    assert Estimate.of((ours - theirs)[:, None]).interval() == pytest.approx(tuple(expected))


def test_without_seed_noise_it_is_the_normal_interval_of_a_proportion():
    right = np.tile(np.arange(1000) < 900, (3, 1))
    reach = stats.norm.ppf(0.975) * np.sqrt(0.9 * 0.1 / 999)
    assert Estimate.of(right).interval() == pytest.approx((0.9 - reach, 0.9 + reach))


def test_a_worked_two_way_layout():
    """The examples' mean square is 8 and the residual one 2, over 2 seeds and 3 examples."""
    estimate = Estimate.of(np.array([[1.0, 1.0, 4.0], [1.0, 5.0, 6.0]]))
    assert (estimate.by_seed, estimate.test_variance) == ((2, 4), pytest.approx((8 - 2) / 6))


def test_one_seed_has_no_interval():
    estimate = Estimate.of(np.array([[1.0, 0.0, 1.0]]))
    assert (estimate.interval(), estimate.spread) == (None, None)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_false_verdicts_stay_within_five_percent(seeds, world, record_property):
    generator = np.random.default_rng([seeds, len(world)])
    false = np.mean(
        [verdict(differences(generator, seeds, world)) in FOUND for _ in range(STUDIES)]
    )
    record_property("false", float(false))
    assert false <= 0.05


def test_seeds_alone_would_not_do(record_property):
    """What the test set's part is for: here a plain paired t-test finds what is not there."""
    generator = np.random.default_rng(0)
    means = np.array([differences(generator, 10, "test set").mean(1) for _ in range(300)])
    false = np.mean(stats.ttest_1samp(means, 0, axis=1).pvalue < 0.05)
    record_property("false", float(false))
    assert false > 0.3


def test_five_comparisons_together_stay_within_five_percent(record_property):
    generator = np.random.default_rng(1)
    studies = ([differences(generator, 5, "seeds") for _ in range(5)] for _ in range(STUDIES))
    false = np.mean([any(verdict(each, 5) in FOUND for each in study) for study in studies])
    record_property("false", float(false))
    assert false <= 0.05


def test_seeds_that_tie_on_a_small_test_set_give_no_verdict(record_property):
    """Twenty comparisons, in each of which 5% of 200 answers differ either way."""
    generator = np.random.default_rng(4)
    studies = (
        generator.choice([-1, 0, 1], (20, 3, 200), p=[0.025, 0.95, 0.025]) for _ in range(STUDIES)
    )
    false = np.mean([any(verdict(each, 20) in FOUND for each in study) for study in studies])
    record_property("false", float(false))
    assert false <= 0.05


@pytest.mark.parametrize("seeds, gain", [(3, 0.7), (5, 0.3), (10, 0.2)])
def test_a_planted_difference_is_found(seeds, gain, record_property):
    generator = np.random.default_rng(seeds)
    studies = [differences(generator, seeds, gain=gain, examples=10_000) for _ in range(60)]
    verdicts = [verdict(study) for study in studies]
    record_property("found", f"{verdicts.count('higher') / 60} of {np.mean(studies):.2f} points")
    assert verdicts.count("higher") >= 0.9 * 60
    assert "lower" not in verdicts


def test_a_difference_of_the_margins_size_is_seldom_called_equivalent():
    generator = np.random.default_rng(2)
    studies = [differences(generator, 10, "neither", gain=0.25) for _ in range(STUDIES)]
    margin = np.mean(studies)
    inside = [max(map(abs, Estimate.of(s).interval(error_rate(1, 1)))) < margin for s in studies]
    assert np.mean(inside) <= 0.05
    equal = (differences(generator, 10, "neither") for _ in range(100))
    assert np.mean([verdict(study, margin=margin) == "equivalent" for study in equal]) > 0.8


def test_adding_seeds_until_it_resolves_is_safe(record_property):
    generator, counts, guarded, unguarded = np.random.default_rng(3), range(3, 21), [], []
    for _ in range(STUDIES):
        scores = differences(generator, counts[-1], "seeds", examples=100)
        seen = [Estimate.of(scores[:count]) for count in counts]
        rates = (error_rate(1, look) for look in range(1, len(seen) + 1))
        guarded.append(any(outcome(e.interval(next(rates)), None) in FOUND for e in seen))
        unguarded.append(any(outcome(e.interval(0.05), None) in FOUND for e in seen))
    record_property("false", f"{np.mean(guarded)} guarded, {np.mean(unguarded)} unguarded")
    assert np.mean(guarded) <= 0.05 < np.mean(unguarded) / 2


def test_all_looks_together_spend_five_percent():
    assert sum(error_rate(1, look) for look in range(1, 10_000)) == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize(
    "before, done, seeds, after",
    [
        ([], 0, 5, [5]),
        ([], 0, 1, []),
        ([5], 2, 5, [5]),  # resumed
        ([3], 3, 6, [3, 6]),
        ([3, 6], 6, 3, [3, 6]),  # all six still count
        ([50], 0, 5, [5]),  # stopped before anything could be seen
        ([50], 4, 4, [2, 3, 4]),  # stopped when it looked good
    ],
)
def test_looks(before, done, seeds, after):
    pair, asked, done = frozenset("ab"), dict.fromkeys("ab", seeds), dict.fromkeys("ab", done)
    assert looks.updated({pair: before}, [("b", "a")], asked, done) == {pair: after}


def test_a_new_variant_leaves_the_other_comparisons_looks_alone():
    before, asked = {frozenset("ab"): [4, 10]}, {"a": 10, "b": 10, "c": 3}
    after = looks.updated(before, [("b", "a"), ("c", "a")], asked, {"a": 10, "b": 10})
    assert after == before | {frozenset("ac"): [3]}


@pytest.mark.parametrize("examples", [100, 400, 1000])
def test_rare_disagreements_that_a_test_set_misses_are_not_equivalence(examples):
    """One variant alone gets some images wrong. Their share of all is as large as the margin."""
    generator = np.random.default_rng(examples)
    gaps = (np.tile(100.0 * (generator.random(examples) < 0.005), (5, 1)) for _ in range(STUDIES))
    intervals = (Estimate.of(gap, 100 / examples).interval(error_rate(1, 1)) for gap in gaps)
    assert np.mean([max(map(abs, interval)) < 0.5 for interval in intervals]) <= 0.05


def test_the_seeds_needed_are_the_fewest_whose_interval_leaves_out_zero():
    difference = Estimate((0.0, 0.3, 0.6), 0.0)
    needed = statistics.seeds_needed(difference, None, 0.01)
    resolved = [stats.t.ppf(0.995, n - 1) * 0.3 / np.sqrt(n) < 0.3 for n in (needed - 1, needed)]
    assert resolved == [False, True]


def test_where_only_a_larger_test_set_can_help():
    difference = Estimate((0.2, 0.3, 0.4), test_variance=0.09)
    assert statistics.seeds_needed(difference, 0.5, 0.05) is None
    assert statistics.test_set_growth(difference, 0.5, 0.05) == pytest.approx(1.96**2, 1e-3)


def test_balanced_accuracy_and_its_standard_error():
    labels = np.repeat([0, 1], [900, 100])
    right = np.concatenate([np.arange(900) < 810, np.arange(100) < 50])
    terms = balanced_terms(right, labels)
    assert terms.mean() == pytest.approx(0.7)
    assert terms.var() / 1000 == pytest.approx((0.9 * 0.1 / 900 + 0.5 * 0.5 / 100) / 4)
