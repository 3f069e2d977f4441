"""Each comparison's difference, interval and verdict."""

from collections import Counter
from collections.abc import Iterator

from cnnlab.study import tables
from cnnlab.study.findings import Comparison, Findings, common_caveats
from cnnlab.study.measures import ACCURACY
from cnnlab.study.notation import readable
from cnnlab.study.report.blocks import Block, Folded, Listing, Name
from cnnlab.study.report.forest import forest
from cnnlab.study.report.lead import MOST_IN_FULL
from cnnlab.study.report.provenance import conditions
from cnnlab.study.tables import NOTHING, Table


def in_accuracy(findings: Findings) -> Iterator[Block]:
    comparisons = findings.on(ACCURACY)
    if not any(comparison.difference for comparison in comparisons):
        return
    yield forest(comparisons, conditions(findings.study))
    yield Folded("As a table", [_listing(("differences",), comparisons, with_details=False)])
    if (remarks := _remarks(comparisons)).rows:
        is_in_lead = len(comparisons) <= MOST_IN_FULL
        yield Listing(("remarks",), remarks, is_on_page=not is_in_lead)


def in_other_measures(findings: Findings) -> Iterator[Block]:
    others = findings.measures[1:]
    if not any(name != ACCURACY.name for _, name in findings.estimates):
        return
    yield Listing(("measures",), tables.measures_table(findings)._replace(note=_key(findings)))
    for measure in others:
        if comparisons := findings.on(measure):
            counts = Counter(comparison.verdict for comparison in comparisons)
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            listing = _listing(("differences", measure.name), comparisons, with_details=True)
            is_open = len(comparisons) <= MOST_IN_FULL
            yield Folded(f"Verdicts on {measure.label}: {tally}", [listing], is_open)


def _key(findings: Findings) -> str:
    meanings = {
        "loss": "The loss is the plain cross-entropy.",
        "balanced_accuracy": "Balanced accuracy is the mean of the classes' accuracies.",
        "shift_consistency": "Shift consistency is the share of predictions that stay the same "
        "when the image is moved by a pixel.",
    }
    used = [meanings[measure.name] for measure in findings.measures if measure.name in meanings]
    transforms = dict.fromkeys(
        f'"{name}" is with the test transform {readable(transform)}.'
        for variant in findings.study.variants.values()
        for name, transform in variant.config["test_transforms"].items()
    )
    opening = "On the test set, as mean ± standard deviation over the seeds."
    return " ".join([opening, *used, *transforms])


def _listing(name: Name, comparisons: list[Comparison], with_details: bool) -> Listing:
    measure = comparisons[0].measure

    def line(found: Comparison) -> list[str]:
        return [
            found.variant,
            found.reference,
            found.verdict,
            measure.text(found.difference.mean, "+") if found.difference else NOTHING,
            " to ".join(measure.text(end, "+") for end in found.interval or ()) or NOTHING,
        ]

    headings = ["variant", "reference", "verdict", "difference", "interval"]
    rows = list(map(line, comparisons))
    if with_details and any(found.detail for found in comparisons):
        headings.append("remarks")
        rows = [[*row, found.detail] for row, found in zip(rows, comparisons, strict=True)]
    note = f"Variant minus reference in {measure.label}{', in points' * measure.in_percent}."
    marks = {(row, 2): f"verdict {found.verdict}" for row, found in enumerate(comparisons)}
    return Listing(name, Table(headings, rows, note), marks=marks)


def _remarks(comparisons: list[Comparison]) -> Table:
    common, (first, *others) = common_caveats(comparisons), comparisons
    if others and first.detail and all(found.detail == first.detail for found in others):
        common = [first.detail, *common]
    rows = [
        [found.variant, found.reference, " ".join(own)]
        for found in comparisons
        if (own := [text for text in (found.detail, *found.caveats) if text and text not in common])
    ]
    note = f"In each pair: {' '.join(common)}" if common else ""
    return Table(["variant", "reference", "remarks, and what else differs"], rows, note)
