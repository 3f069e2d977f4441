"""What was done to make the comparisons fair: searched learning rates, and matched widths."""

from collections.abc import Iterator

from matplotlib.ticker import NullLocator

from cnnlab.study.caveats import COSTS
from cnnlab.study.findings import Findings
from cnnlab.study.measures import ACCURACY
from cnnlab.study.report.blocks import Block, Chart, Listing, first_few
from cnnlab.study.report.drawing import chart, look
from cnnlab.study.report.lines import CHARTS_IN_VIEW, Group, Line, groups, line_figure
from cnnlab.study.stored import StoredVariant, Study
from cnnlab.study.tables import NOTHING, Table


def search(findings: Findings) -> Iterator[Block]:
    variants = findings.study.variants.values()
    searched = [variant for variant in variants if len(variant.rates) > 1]
    if not any(variant.search for variant in searched):
        return
    yield _search_listing(searched)
    charts = [_search_chart(findings.study, group) for group in groups(findings.study)]
    yield from first_few([found for found in charts if found], CHARTS_IN_VIEW)


def matching(findings: Findings) -> Iterator[Block]:
    variants = findings.study.variants

    def line(variant: StoredVariant, baseline: str) -> list[str]:
        kind = variant.config["match"]
        ours, target = getattr(variant, kind), getattr(variants.get(baseline), kind, None)
        against = [f"{target:,}", f"{ours / target - 1:+.1%}"] if target else [NOTHING] * 2
        width = f"{variant.config['model.width']:g}"
        return [variant.name, baseline, COSTS[kind], width, f"{ours:,}", *against]

    if rows := [line(each, each.matched_to) for each in variants.values() if each.matched_to]:
        headings = ["variant", "matched to", "in", "width", "its cost", "target", "mismatch"]
        note = "Channels are whole numbers, so some mismatch remains."
        yield Listing(("matching",), Table(headings, rows, note))


def _search_listing(searched: list[StoredVariant]) -> Listing:
    rates = sorted({rate for variant in searched for rate in variant.rates})

    def cell(variant: StoredVariant, rate: float) -> str:
        if rate not in variant.search:
            return "to go" if rate in variant.rates else NOTHING
        accuracy = _accuracy(variant, rate)
        text = variant.search[rate]["status"] if accuracy is None else ACCURACY.text(accuracy)
        return text + "*" * (rate == variant.rate)

    rows = [[variant.name, *(cell(variant, rate) for rate in rates)] for variant in searched]
    marks = {
        (row, 1 + rates.index(variant.rate)): "chosen"
        for row, variant in enumerate(searched)
        if variant.rate is not None
    }
    note = (
        "Validation accuracy in percent at each peak learning rate, from one training each. "
        "* marks the rate that was chosen. The test set had no part in the choice."
    )
    table = Table(["variant", *(f"{rate:g}" for rate in rates)], rows, note)
    return Listing(("search",), table, marks=marks)


def _search_chart(study: Study, group: Group) -> Chart | None:
    variants = [study.variants[name] for name in group.variants]
    tried = {v.name: Line.through((rate, _accuracy(v, rate)) for rate in v.rates) for v in variants}
    if not (lines := {name: line for name, line in tried.items() if line.points}):
        return None
    x_label = "peak learning rate (the chosen one is ringed)"
    figure, axes = line_figure(group, lines, x_label, "validation accuracy %")
    for place, variant in enumerate(variants):
        if variant.rate is not None and (best := _accuracy(variant, variant.rate)) is not None:
            axes.plot(variant.rate, best, "o", ms=11, fillstyle="none", color=look(place)["color"])
    rates = sorted({rate for line in lines.values() for rate in line.x})
    axes.set_xscale("log")
    axes.set_xticks(rates, [f"{rate:g}" for rate in rates], rotation=40 * (len(rates) > 6))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(0.08)
    return chart(figure, ("search", *group.suffix), "validation accuracy by learning rate")


def _accuracy(variant: StoredVariant, rate: float) -> float | None:
    row = variant.search.get(rate)
    return ACCURACY.scale * row["validation_accuracy"] if row and row["status"] == "ok" else None
