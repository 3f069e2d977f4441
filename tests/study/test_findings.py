import numpy as np
import pytest

import cnnlab
from cnnlab.study.findings import find
from cnnlab.study.stored import read_study
from cnnlab.study.tables import variants_table
from cnnlab.training.evaluation import balanced_terms
from tests.study.stored_studies import scores, write_study


@pytest.fixture
def compare(tmp_path_factory):
    def compare(reference, variant, measure="accuracy", others=None, **options):
        trials = {"old": reference, "new": variant, **(others or {})}
        findings = find(read_study(write_study(tmp_path_factory.mktemp("s"), trials, **options)))
        return next(found for found in findings.comparisons if found.measure.name == measure)

    return compare


def trials(*accuracies, examples=1000, first_seed=0):
    return [scores(a, examples, first_seed + seed) for seed, a in enumerate(accuracies)]


OLD = trials(0.80, 0.81, 0.79, 0.80, 0.82)


def test_better_and_worse_follow_each_measures_direction(compare):
    new = trials(0.85, 0.87, 0.84, 0.86, 0.87)
    found = compare(OLD, new)
    assert (found.verdict, found.difference.mean) == ("better", pytest.approx(5.4))
    assert str(found).startswith("new against old: better, +5.40 points (+")
    assert compare(OLD, new, "loss").verdict == "better"
    assert compare(OLD, new, "loss").difference.mean == pytest.approx(-1.9 * 0.054)
    assert compare(new, OLD).verdict == "worse"


def test_equivalent_takes_an_interval_inside_the_margin(compare):
    old = trials(0.80, 0.81, 0.79, 0.80, 0.82, examples=10_000)
    new = trials(0.801, 0.809, 0.79, 0.801, 0.819, examples=10_000)
    assert compare(old, new).verdict == "equivalent"
    narrow = compare(old, new, margins={"accuracy": 0.1})
    assert (narrow.verdict, narrow.seeds_needed > 5) == ("unresolved", True)
    assert f"About {narrow.seeds_needed} seeds" in narrow.detail


def test_a_small_test_set_is_named_when_seeds_cannot_help(compare):
    """Each variant makes the same mistakes with every seed, so seeds alone see no noise at all."""
    found = compare([scores(0.8, 200, 0)] * 5, [scores(0.81, 200, 1)] * 5)
    assert (found.verdict, found.seeds_needed) == ("unresolved", None)
    assert "only a test set at least" in found.detail


def test_more_comparisons_and_earlier_looks_widen_the_interval(compare):
    new = trials(0.81, 0.83, 0.79, 0.82, 0.83)
    alone = np.ptp(compare(OLD, new).interval)
    assert np.ptp(compare(OLD, new, others={"third": new}).interval) > 1.1 * alone
    assert np.ptp(compare(OLD, new, looks=[3, 5]).interval) > 1.5 * alone


@pytest.mark.parametrize("status", ["diverged", "collapsed", "failed"])
def test_a_bad_trial_is_counted_and_withholds_the_verdict(compare, status, tmp_path):
    new = [*trials(0.95, 0.96, 0.95, 0.96), status]
    found = compare(OLD, new)
    assert (found.verdict, found.interval, found.difference) == ("withheld", None, None)
    assert found.detail == f"1 of 5 trials of new {status}."
    findings = find(read_study(write_study(tmp_path, {"new": new})))
    assert variants_table(findings).rows[0][1:4:2] == ["95.50 ± 0.58", f"4 ok, 1 {status}"]


def test_one_seed_and_an_unfinished_study_give_no_interval_and_no_verdict(compare):
    one = compare(OLD[:1], trials(0.99))
    unfinished = compare(OLD, trials(0.99, 0.99, 0.99), facts={"new": {"seeds": 5}})
    assert [(found.verdict, found.interval) for found in (one, unfinished)] == [
        ("withheld", None)
    ] * 2
    assert "One seed" in one.detail
    assert "2 trials of these two to go" in unfinished.detail


def test_an_own_metric_is_higher_or_lower_and_needs_its_own_margin(compare):
    def with_metric(offset):
        noise = np.random.default_rng(offset).normal(0, 0.01, (5, 1000))
        return [
            trial | {"sparsity": offset // 2 + row} for trial, row in zip(OLD, noise, strict=True)
        ]

    facts = {name: {"config": {"metrics": {"sparsity": "f"}}} for name in ("old", "new")}
    verdicts = [
        compare(
            with_metric(0), with_metric(offset), "sparsity", facts=facts, margins=margins
        ).verdict
        for offset, margins in [
            (2, {"accuracy": 0.5}),
            (1, {"accuracy": 0.5}),
            (1, {"accuracy": 0.5, "sparsity": 0.01}),
        ]
    ]
    assert verdicts == ["higher", "unresolved", "equivalent"]


def test_a_metric_that_is_not_finite_is_withheld(compare):
    broken = [trial | {"ratio": np.full(1000, np.nan)} for trial in OLD]
    assert compare(broken, broken, "ratio").verdict == "withheld"


def test_different_test_sets_are_not_paired_by_example(compare):
    same = [scores(0.8)] * 3
    unseen = 100 * np.log(2 / 0.04) / 1000
    assert compare(same, same).interval == pytest.approx((-unseen, unseen))
    found = compare(same, same, facts={"new": {"config": {"dataset": "images #1"}}})
    assert np.ptp(found.interval) / 2 == pytest.approx(
        np.hypot(2.054 * 100 * np.sqrt(2 * 0.16 / 999), unseen), 1e-3
    )
    assert "different data" in found.caveats[-1]


@pytest.mark.parametrize(
    "facts, caveats",
    [
        ({}, ["They share a learning rate, 0.1, that was tuned for neither."]),
        ({"params": 1430, "macs": 2500}, ["43% more parameters", "50% fewer MACs", "share"]),
        ({"macs": 20_000, "rates": [0.2]}, ["4.0 times the MACs", "0.2 and 0.1, were not tuned"]),
        ({"rates": [0.1, 0.2]}, ["not for old"]),
        (
            {"params": 1004, "matched_to": "old", "config": {"match": "params"}},
            ["matched in parameters, which differ by +0.4%", "share"],
        ),
    ],
)
def test_a_verdict_names_what_else_differs(compare, facts, caveats):
    found = compare(OLD, OLD, facts={"new": facts}).caveats
    assert all(words in text for words, text in zip(caveats, found, strict=True))


def test_a_folder_without_a_study_is_an_error_that_points_to_one(tmp_path):
    write_study(tmp_path / "runs/mine", {"old": OLD})
    for wrong in ("runs", "runs/mine/old/seed_0"):
        with pytest.raises(cnnlab.UserError, match=r"holds no study.*Did you mean .*mine\?"):
            cnnlab.report(tmp_path / wrong)


def test_a_tiny_test_set_or_a_rare_class_gives_no_verdict(compare):
    perfect = [scores(1.0, 18)] * 5
    assert compare(perfect, perfect).verdict == "unresolved"

    labels = np.repeat([0, 1, 2], [200, 200, 1])
    old, new = (
        scores(1.0, 401)
        | {"true_class": labels, "balanced_accuracy": balanced_terms(right, labels)}
        for right in (labels < 2, labels < 3)
    )
    found = compare([old] * 5, [new] * 5, "balanced_accuracy")
    assert (found.verdict, found.difference.mean) == ("unresolved", pytest.approx(100 / 3))


def test_two_different_losses_are_not_compared(compare):
    old, new = ([t | {"own_loss": scale * t["loss"]} for t in OLD] for scale in (1, 0.5))
    facts = {name: {"config": {"loss": name, "label_smoothing": 0}} for name in ("old", "new")}
    found = compare(old, new, "own_loss", facts=facts)
    assert (found.verdict, found.detail) == ("withheld", "The two measure it in different ways.")


def test_a_summary_of_the_whole_test_set_says_what_its_interval_lacks(compare):
    old, new = ([t | {"f1": np.array([value])} for t in OLD] for value in (0.5, 0.6))
    assert "over seeds only" in compare(old, new, "f1").detail


def test_comparisons_that_are_yet_to_run_count_too(compare):
    new = trials(0.81, 0.83, 0.79, 0.82, 0.83)
    planned = compare(OLD, new, comparisons=[["new", "old"], ["third", "old"]])
    assert planned.interval == compare(OLD, new, others={"third": new}).interval


def test_the_reports_headline_is_over_the_seeds_that_both_have(tmp_path):
    write_study(tmp_path, {"old": trials(0.8, 0.8, 0.8, 0.9, 0.9), "new": trials(0.83, 0.83, 0.83)})
    page = cnnlab.report(tmp_path, quiet=True).report.read_text("utf-8")
    assert "83.00% against 80.00%, over the 3 seeds that both have" in page
