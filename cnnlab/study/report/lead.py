"""What the page opens with: the verdicts on accuracy, and all that qualifies them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cnnlab.phrases import counted
from cnnlab.study.findings import Comparison, Findings, common_caveats
from cnnlab.study.measures import ACCURACY
from cnnlab.study.report.blocks import Block, Folded, Listing
from cnnlab.study.report.drawing import VERDICT_COLOURS
from cnnlab.study.stored import StoredVariant, Study
from cnnlab.study.tables import Table

MOST_IN_FULL = 4  # more comparisons than these are grouped by their verdict
MOST_NAMED = 12  # for one verdict
MOST_TROUBLE_IN_VIEW = 4


class Answer(NamedTuple):
    comparison: Comparison
    accuracies: str
    caveats: list[str]  # those that not every pair has


class Tally(NamedTuple):
    """The comparisons that have one verdict."""

    verdict: str
    total: int
    by_reference: dict[str, list[Answer]]  # the largest differences
    unnamed: int
    detail: str  # if all have the same


class Lead(NamedTuple):
    answers: list[Answer]
    tallies: list[Tally]  # only if there are too many answers to read
    common_caveats: list[str]
    without_comparisons: str
    trouble: list[Block]


def lead(findings: Findings) -> Lead:
    comparisons = findings.on(ACCURACY) if findings.study.rows else []
    common = common_caveats(comparisons)
    answers = [
        Answer(found, _accuracies(findings, found), [c for c in found.caveats if c not in common])
        for found in comparisons
    ]
    tallies = list(_tallies(answers)) if len(answers) > MOST_IN_FULL else []
    alone = "" if answers else _without_comparisons(findings)
    return Lead(answers, tallies, common, alone, list(_trouble(findings.study)))


def _accuracies(findings: Findings, found: Comparison) -> str:
    """Over the seeds that both have, like the difference."""
    if not found.interval:
        return ""
    variants = (findings.study.variants[name] for name in (found.variant, found.reference))
    pair = [{trial.row["seed"]: trial.row["test_accuracy"] for trial in v.ok} for v in variants]
    shared = pair[0].keys() & pair[1].keys()
    means = (100 * sum(side[seed] for seed in shared) / len(shared) for side in pair)
    which = f", over the {len(shared)} seeds that both have" * (pair[0].keys() != pair[1].keys())
    return " against ".join(f"{ACCURACY.text(mean)}%" for mean in means) + which


def _tallies(answers: list[Answer]) -> Iterator[Tally]:
    def size(answer: Answer) -> float:
        return abs(answer.comparison.difference.mean) if answer.comparison.difference else 0

    for verdict in VERDICT_COLOURS:
        if alike := [answer for answer in answers if answer.comparison.verdict == verdict]:
            named = sorted(alike, key=size, reverse=True)[:MOST_NAMED]
            by_reference = {
                reference: [answer for answer in named if answer.comparison.reference == reference]
                for reference in dict.fromkeys(a.comparison.reference for a in alike if a in named)
            }
            detail, *others = {answer.comparison.detail for answer in alike}
            unnamed = len(alike) - len(named)
            yield Tally(verdict, len(alike), by_reference, unnamed, "" if others else detail)


def _without_comparisons(findings: Findings) -> str:
    study = findings.study
    if not findings.estimates:
        return "There is no result: no trial has ended" + (" well." if study.rows else " yet.")
    if len(study.variants) > 1:
        return "None of these variants is compared with another, so there is no verdict."
    (name,) = study.variants
    estimate = findings.estimates[name, ACCURACY.name]
    result = f"{name} has a test accuracy of {ACCURACY.text(estimate.mean)}%"
    if estimate.spread is None:
        return f"{result}. That is from one seed, so it has no interval."
    spread = ACCURACY.text(estimate.spread)
    return f"{result}, as the mean of {estimate.seeds} seeds with a standard deviation of {spread}."


def _trouble(study: Study) -> Iterator[Block]:
    ended = len(study.rows)
    if waiting := sum(variant.waiting for variant in study.variants.values()):
        yield (
            f"The study is unfinished, with {waiting:,} of {counted(ended + waiting, 'trial')} to "
            "go. Running its command again continues it."
        )
    if rows := [row for variant in study.variants.values() for row in _problems(variant)]:
        counts = Counter(row["status"] for row in study.rows if row["status"] != "ok")
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        summary = f"Of {counted(ended, 'trial')}, {tally}. No mean includes such a trial."
        yield Folded(
            summary if counts else "A search for a learning rate failed.",
            [Listing(("trouble",), Table(["variant", "at", "status", "problem"], rows))],
            is_open=len(rows) <= MOST_TROUBLE_IN_VIEW,
        )


def _problems(variant: StoredVariant) -> Iterator[list[str]]:
    """A rate that diverges is no trouble: the search is there to find such rates."""
    places = defaultdict(list)
    for rate, row in variant.search.items():
        if row["status"] == "failed":
            places["rate", row["status"], row["problem"]].append(f"{rate:g}")
    for trial in variant.trials:
        if not trial.is_ok:
            places["seed", trial.row["status"], trial.row["problem"]].append(str(trial.row["seed"]))
    for (noun, status, problem), at in places.items():
        yield [variant.name, f"{noun}{'s' * (len(at) > 1)} {', '.join(at)}", status, problem]
