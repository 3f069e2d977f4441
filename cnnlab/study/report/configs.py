"""The settings in which the variants differ, and those that they share."""

from collections.abc import Iterator
from typing import Any

from cnnlab.study.caveats import COSTS
from cnnlab.study.findings import Findings
from cnnlab.study.notation import entries, is_plain_dict, readable
from cnnlab.study.report.blocks import Block, Folded, Listing
from cnnlab.study.stored import Study
from cnnlab.study.tables import NOTHING, Table


def settings(findings: Findings) -> Iterator[Block]:
    variants = findings.study.variants
    configs = _configs(findings.study)
    keys = dict.fromkeys(key for config in configs for key in config if key not in COSTS)
    texts = {key: [_text(config.get(key, NOTHING)) for config in configs] for key in keys}
    shared = {key: row[0] for key, row in texts.items() if len(set(row)) == 1}
    if rows := [[key, *row] for key, row in texts.items() if key not in shared]:
        headings = ["key", *variants]
        if len(rows) < len(variants):  # a page has more room downwards
            headings, *rows = map(list, zip(["variant", *variants], *rows, strict=True))
        yield Listing(("settings",), Table(headings, rows, "Only the keys that differ."))
    table = Table(["key", "value"], [[key, text] for key, text in shared.items()])
    summary = "What all variants share" if len(variants) > 1 else "The config"
    yield Folded(summary, [Listing(("settings", "shared"), table)])


def _configs(study: Study) -> list[dict[str, Any]]:
    """With the data's name, which a config knows by its fingerprint alone."""
    variants = study.variants.values()
    names = {
        each.config["dataset"]: f"{each.begun[0].record['data']['name']}, {each.config['dataset']}"
        for each in variants
        if each.begun
    }
    return [
        each.config | {"dataset": names.get(each.config["dataset"], each.config["dataset"])}
        for each in variants
    ]


def _text(value: Any) -> str:
    """A dict gets a line for each item."""
    return ",\n".join(entries(value)) if value and is_plain_dict(value) else readable(value)
