"""Where the numbers come from: the method, commands, data, hardware and versions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from cnnlab.phrases import by, counted
from cnnlab.study.findings import Findings
from cnnlab.study.report.blocks import Block, Commands, Listing
from cnnlab.study.report.markup import one_line
from cnnlab.study.statistics import ERROR_RATE, FIRST_LOOKS_SHARE
from cnnlab.study.stored import CHANGED, StoredTrial, Study
from cnnlab.study.tables import Table


def conditions(study: Study) -> str:
    """Such as "Preset standard: cifar10, 20 epochs, 5 seeds.", and then the preset's note."""
    trained = [variant for variant in study.variants.values() if variant.ok]
    facts = [
        " or ".join(dict.fromkeys(each.ok[0].record["data"]["name"] for each in trained)),
        _range([each.config["epochs"] for each in trained], "epoch"),
        _range([len(each.ok) for each in trained], "seed"),
    ]
    preset = f", preset {study.preset}" if study.preset else ""
    said = ", ".join(filter(None, facts)) or "no trial was ok"
    first, *later = study.note.split("\n")  # the later lines are advice, or say what was changed
    note = " ".join([first, *(line for line in later if line.startswith(CHANGED))])
    return one_line(f"{study.experiment}{preset}: {said}. {note}")


def method(findings: Findings) -> Iterator[Block]:
    study = findings.study
    if all(estimate.seeds < 2 for estimate in findings.estimates.values()):
        return
    yield (
        "An interval covers two kinds of chance: the seeds, and the finite test set. Both are "
        "estimated from every trial's score on every test image, and more seeds reduce only the "
        f"first. A variant's own interval is a plain {1 - ERROR_RATE:.0%} one."
    )
    if not study.comparisons:
        return
    looks = " and ".join(map(str, sorted(set().union(*study.looks.values()))))
    yield (
        "A difference is paired by seed, and by image where both variants have the same test set. "
        "Its interval has a stricter level, so that the chance of any false verdict on a measure "
        f"stays within {ERROR_RATE:.0%}. For each measure, that chance is shared among the "
        f"experiment's {counted(study.comparisons_in_all, 'comparison')} and among the looks at "
        f"them, which so far are at {looks} seeds. The first look gets {FIRST_LOOKS_SHARE:.0%} "
        "of it and later ones the rest, so adding seeds until a verdict appears is safe."
    )
    yield (
        "A variant is better or worse (higher or lower, in a metric of the experiment's own) if "
        "the interval leaves out zero. Otherwise it is equivalent if the interval lies within the "
        f"margin, which for accuracy is ±{study.margins['accuracy']:g} points, and else "
        "unresolved. A verdict is withheld with one seed, with trials still to run, or if a trial "
        "of either variant diverged, collapsed or failed."
    )


def reproduction(findings: Findings) -> Iterator[Block]:
    study = findings.study
    yield Commands(study.commands)
    trials = [trial for variant in study.variants.values() for trial in variant.begun]
    counts = Counter(fact for trial in trials for fact in _facts(trial))
    rows = [
        [kind, text + f" ({count} of {len(trials)} trials)" * (count < len(trials))]
        for wanted in dict.fromkeys(kind for kind, _ in counts)
        for (kind, text), count in counts.items()
        if kind == wanted
    ]
    if rows:
        yield Listing(("environment",), Table(["what", "as the trials recorded it"], rows))


def _facts(trial: StoredTrial) -> Iterator[tuple[str, str]]:
    record = trial.record
    yield "data", _data_text(record["data"])
    yield from (("about the data", note) for note in record["data"]["notes"])
    yield "hardware", trial.row.get("hardware", record["hardware"])
    if dtype := trial.row.get("dtype"):
        yield "computed in", dtype
    yield "versions", ", ".join(f"{name} {number}" for name, number in record["versions"].items())


def _data_text(data: dict[str, Any]) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in data["examples"].items())
    shape = by(data["image_shape"])
    return (
        f"{data['name']}: {sizes} images of {shape} in {len(data['class_names']):,} classes, "
        f"fingerprint {data['fingerprint']}"
    )


def _range(numbers: Iterable[float], noun: str) -> str:
    ends = sorted(set(numbers))
    if not ends:
        return ""
    return f"{ends[0]:g} to " * (len(ends) > 1) + f"{ends[-1]:g} {noun}{'s' * (ends[-1] != 1)}"
