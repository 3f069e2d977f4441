"""`cnnlab summary`."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

import cnnlab
from cnnlab.cli.parsing import parse, parse_overrides
from cnnlab.errors import UserError, unknown
from cnnlab.fields import replace_fields
from cnnlab.phrases import by
from cnnlab.study import catalogue
from cnnlab.terminal import make_console, print_table

if TYPE_CHECKING:
    import flax.linen as nn

    from cnnlab.insight import Layer, Summary

USAGE = """\
List a model's layers, with their shapes, costs and receptive fields. No weights are made.

  cnnlab summary --model resnet18 --depth 1
  cnnlab summary --model cnn_c --input 28x28x1 --set model.downsample=blur
  cnnlab summary --model my_experiment.py --json
"""
HEADINGS = ["layer", "kind", "output", "parameters", "MACs", "receptive field", "stride"]


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model", None, "A model's name, or an experiment's name or file.", values)
    flags.DEFINE_string("input", None, "32, 32x48 or 32x32x1. By default, the paper's.", values)
    flags.DEFINE_multi_string("set", [], "model.FIELD=VALUE. Repeatable.", values)
    flags.DEFINE_integer("depth", None, "Only layers nested at most this deep.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print JSON instead of a table.", values)


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, define, arguments or ["--help"])
    if given is None:
        return 0
    if given.model is None:
        raise UserError(f"--model is missing. Choices: {', '.join(cnnlab.models.names())}.")
    size, changes = _input_size(given.input), _model_changes(given.set)
    model, experiments_size = _find_model(given.model)
    model = replace_fields(model, changes, "model.")
    summary = cnnlab.insight.summarize(
        model, experiments_size if size is None else size, given.depth
    )
    if given.json:
        print(json.dumps(_as_json(given.model, summary), indent=2))
    else:
        _print(given.model, summary)
    return 0


def _input_size(text: str | None) -> int | tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]+([xX][0-9]+){0,2}", text):
        raise UserError(
            f"--input takes 32, 32x48 or 32x32x1 (height, width, channels), not {text!r}."
        )
    sizes = tuple(map(int, text.lower().split("x")))
    return sizes if len(sizes) > 1 else sizes[0]


def _model_changes(assignments: Sequence[str]) -> dict[str, Any]:
    overrides = parse_overrides(assignments)
    for key in overrides:
        if not key.startswith("model."):
            raise UserError(
                f"Here --set takes only model.FIELD, as in --set model.width=0.5, not {key!r}."
            )
    return {key.removeprefix("model."): value for key, value in overrides.items()}


def _find_model(name: str) -> tuple[nn.Module, int | None]:
    """The model, and the image size if an experiment sets one."""
    if name in cnnlab.models.names():
        return cnnlab.models.create(name), None
    if name not in catalogue.shipped() and not name.endswith(".py") and not Path(name).is_file():
        choices = [*cnnlab.models.names(), *catalogue.shipped()]
        raise UserError(f"{unknown('model', name, choices)} Or give an experiment's .py file.")
    from cnnlab.study.loading import load_experiment  # brings in the whole trainer

    base = load_experiment(name).base
    return base.model, base.image_size


def _as_json(name: str, summary: Summary) -> dict[str, Any]:
    def describe(layer: Layer) -> dict[str, Any]:
        field = layer.receptive_field
        keys = "size", "stride", "offset", "is_global", "is_whole"
        by_axis = field and {key: [getattr(axis, key) for axis in field] for key in keys}
        return vars(layer) | {"receptive_field": by_axis}

    return {
        "model": name,
        "input": summary.image_shape,
        "params": summary.params,
        "macs": summary.macs,
        "training_only_params": summary.training_only_params,
        "layers": [describe(layer) for layer in summary.layers],
    }


def _print(name: str, summary: Summary) -> None:
    layers = summary.layers
    rows = [["input", "", by(summary.image_shape), "", "", "1x1", "1"]]
    rows += [
        _row(layer)
        for layer, previous in zip(layers, (None, *layers), strict=False)
        if not (previous and _only_hands_on(layer, previous))
    ]
    if summary.training_only_params:
        rows.append(["(training only)", "", "", _count(summary.training_only_params), "", "", ""])
    console = make_console()
    print_table(console, HEADINGS, rows)
    console.print(
        f"\n{name} on {by(summary.image_shape)} images: "
        f"{summary.params:,} parameters, {summary.macs:,} MACs."
    )
    if any(row[5].endswith("global") for row in rows):
        console.print("global: also reads a value that all positions share, such as a norm's mean.")
    if untraced := sorted({layer.unknown_operation or "" for layer in layers} - {""}):
        console.print(f"unknown: receptive fields are not traced through {', '.join(untraced)}.")


def _only_hands_on(block: Layer, previous: Layer) -> bool:
    """Whether a block's row would repeat that of its last part."""
    same_output = (block.shape, _field(block)) == (previous.shape, _field(previous))
    return block.depth < previous.depth and same_output and not (block.params or block.macs)


def _row(layer: Layer) -> list[str]:
    costs = _count(layer.params), _count(layer.macs)
    return [layer.name, layer.kind, by(layer.shape), *costs, *_field(layer)]


def _field(layer: Layer) -> tuple[str, str]:
    """The cells for the receptive field and the stride."""
    field = layer.receptive_field
    if field is None:
        return ("unknown", "unknown") if layer.unknown_operation else ("", "")
    if all(axis.is_whole for axis in field):
        return "whole image", ""
    size = by(axis.pixels if axis.is_whole else axis.size for axis in field)
    if any(axis.is_uneven for axis in field):
        size = f"up to {size}"
    if any(axis.is_global for axis in field):
        size += " + global"
    rows, columns = ("uneven" if axis.is_uneven else str(axis.stride or "-") for axis in field)
    return size, rows if rows == columns else f"{rows}, {columns}"


def _count(number: int) -> str:
    return f"{number:,}" if number else ""
