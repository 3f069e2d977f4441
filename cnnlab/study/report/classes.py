"""Accuracy by class, and which classes are taken for which."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cnnlab.study.findings import Findings
from cnnlab.study.report.answers import Answers
from cnnlab.study.report.blocks import Block, Heading, Listing, Name, Note, first_few
from cnnlab.study.stored import StoredVariant, Study
from cnnlab.study.tables import NOTHING, Table

MOST_CLASSES = 12  # with more, the page shows only this many
MATRICES_IN_VIEW = 6
DARKEST = 9  # of the shades in style.css


@dataclass(frozen=True)
class Task:
    """The variants that were tested on the same classes."""

    data: str
    class_names: Sequence[str]
    variants: list[StoredVariant]
    suffix: Name  # of its files, if the study has several

    @property
    def is_large(self) -> bool:
        return len(self.class_names) > MOST_CLASSES

    def answers(self, *variants: StoredVariant) -> Answers:
        return Answers.of(variants or self.variants, len(self.class_names))


def by_class(findings: Findings) -> Iterator[Block]:
    for task in _tasks(findings.study):
        if task.suffix:
            yield Heading(task.data)
        overall = task.answers().accuracies()
        tested = np.flatnonzero(np.isfinite(overall)).tolist()
        by_variant = np.array([task.answers(variant).accuracies() for variant in task.variants])
        note = "Percent of each class's test images that were right, over the seeds that were ok."
        if len(tested) > MOST_CLASSES:
            yield _every_class(task, tested, by_variant, note)
            note += (
                f" These are the {MOST_CLASSES} hardest of {len(tested):,} classes; the median "
                f"class has {np.nanmedian(overall):.1f}%. The report's folder has them all."
            )
            tested = np.argsort(overall, kind="stable")[:MOST_CLASSES].tolist()
        shown = by_variant[:, tested]
        rows = [[v.name, *map(_tenths, row)] for v, row in zip(task.variants, shown, strict=True)]
        shades = (np.nanmax(shown) - shown) / (np.nanmax(shown) - np.nanmin(shown) or 1)
        marks = {(y, x + 1): _shade("wrong", shade) for (y, x), shade in np.ndenumerate(shades)}
        table = Table(["variant", *(task.class_names[index] for index in tested)], rows, note)
        yield Listing(("classes", *task.suffix), table, marks=marks)


def confusion(findings: Findings) -> Iterator[Block]:
    for task in _tasks(findings.study):
        if task.suffix:
            yield Heading(task.data)
        shown = list(range(len(task.class_names)))
        note = (
            "Each row is a true class and each column a prediction, in percent of the row's test "
            "images, over the seeds that were ok. A dot is less than 1%."
        )
        if task.is_large:
            if not (pairs := task.answers().most_confused()):
                yield "No test image was taken for another class."
                continue
            yield _pairs_listing(task, pairs)
            confused = dict.fromkeys(index for pair in pairs for index in pair[:2])
            shown = list(confused)[:MOST_CLASSES]
            note += f" Of {len(task.class_names):,} classes, these are the most confused."
        yield Note(note)
        matrices = [_matrix(task, variant, shown, note) for variant in task.variants]
        yield from first_few(matrices, MATRICES_IN_VIEW)


def _tasks(study: Study) -> list[Task]:
    found = defaultdict(list)
    for variant in study.variants.values():
        if variant.ok:
            data = variant.ok[0].record["data"]
            found[data["name"], tuple(data["class_names"])].append(variant)
    return [
        Task(*key, variants, (str(number),) if len(found) > 1 else ())
        for number, (key, variants) in enumerate(found.items(), 1)
    ]


def _every_class(task: Task, tested: list[int], by_variant: np.ndarray, note: str) -> Listing:
    rows = [[task.class_names[index], *map(_tenths, by_variant[:, index])] for index in tested]
    table = Table(["class", *(variant.name for variant in task.variants)], rows, note)
    return Listing(("classes", "all", *task.suffix), table, is_on_page=False)


def _pairs_listing(task: Task, pairs: list[tuple[int, int, float]]) -> Listing:
    names = task.class_names
    rows = [[names[truth], names[taken], _tenths(share)] for truth, taken, share in pairs]
    note = "The commonest mistakes, over all variants and seeds that were ok."
    table = Table(["true class", "taken for", "% of the class"], rows, note)
    return Listing(("confused_pairs", *task.suffix), table)


def _matrix(task: Task, variant: StoredVariant, shown: list[int], note: str) -> Listing:
    names = [task.class_names[index] for index in shown]
    columns = [*names, "any other"] if task.is_large else names
    shares = task.answers(variant).confusion(shown)[:, : len(columns)]
    rows = [[name, *map(_whole, row)] for name, row in zip(names, shares, strict=True)]
    marks = {  # the root makes rare mistakes show
        (y, x + 1): _shade("right", share) if y == x else _shade("wrong", np.sqrt(share))
        for (y, x), share in np.ndenumerate(shares / 100)
        if share > 0
    }
    table = Table(["true class", *columns], rows, note)
    return Listing(("confusion", variant.name), table, variant.name, marks, is_matrix=True)


def _shade(hue: str, strength: float) -> str:
    return f"{hue}-{round(DARKEST * np.nan_to_num(strength))}"


def _tenths(percent: float) -> str:
    return NOTHING if np.isnan(percent) else f"{percent:.1f}"


def _whole(percent: float) -> str:
    if np.isnan(percent):
        return NOTHING
    return f"{percent:.0f}" if percent >= 1 else "·" if percent else ""
