"""A question, as data: a base config and the ways in which its variants differ."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cnnlab.errors import UserError, look_up
from cnnlab.fields import check_fields, replace_fields, require
from cnnlab.study import grid
from cnnlab.study.weight_source import WeightSource
from cnnlab.training.config import Config, spelled_out
from cnnlab.training.fine_tuning import FineTune

Overrides = Mapping[str, Any]  # dotted keys, such as {"model.width": 0.5, "epochs": 3}

ONE_VARIANT: Mapping[str, Overrides] = {"base": {}}
MARGIN = 0.5  # points of accuracy


@dataclass(frozen=True)
class Preset:
    """One size of an experiment. `note` is printed with its results."""

    overrides: Overrides = field(default_factory=dict)
    seeds: int | None = None
    note: str = ""

    def __post_init__(self) -> None:
        check_fields(self, "The preset's ")
        require(self, "seeds", "at least 1", lambda seeds: seeds >= 1)


@dataclass(frozen=True)
class Published:
    """Others' test errors in percent, by variant. `source` says whose, and on what data."""

    source: str
    errors: Mapping[str, float]

    def __post_init__(self) -> None:
        check_fields(self, "published.")


@dataclass(frozen=True)
class Experiment:
    """The first preset is the default. `comparisons` are (variant, reference) pairs; by default
    each variant is compared with the first. A file's name and docstring fill in the last fields.

    `factors` makes a variant of every combination of levels, and compares along the last factor.
    """

    base: Config
    variants: Mapping[str, Overrides] = field(default_factory=lambda: ONE_VARIANT)
    comparisons: tuple[tuple[str, str], ...] | list[tuple[str, str]] | None = None
    seeds: int = 1
    presets: Mapping[str, Preset | Overrides] = field(default_factory=dict)
    factors: grid.Factors = field(default_factory=dict)
    margin: float | Mapping[str, float] = MARGIN  # differences below it do not matter
    published: Published | None = None
    name: str = "experiment"
    question: str = ""
    source: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        check_fields(self)
        require(self, "seeds", "at least 1", lambda seeds: seeds >= 1)
        if self.factors:
            if self.variants not in (ONE_VARIANT, grid.cells(self.factors)):
                raise UserError("Give an experiment `variants` or `factors`, not both.")
            object.__setattr__(self, "variants", grid.cells(self.factors))
        if not all(0 <= margin < math.inf for margin in self.margins.values()):
            raise UserError(f"margin must be 0 or more, not {self.margin!r}.")
        if not self.variants or not all(name.strip() for name in self.variants):
            raise UserError("An experiment needs at least one variant, and each needs a name.")
        if len({name.casefold() for name in self.variants}) < len(self.variants):
            raise UserError("Variant names must differ in more than case, for they name folders.")
        for pair in self.comparisons or ():
            for name in pair:
                look_up("variant in comparisons", name, self.variants)
            if pair[0] == pair[1]:
                raise UserError(f"comparisons has {pair[0]!r} against itself.")
        for name in self.published.errors if self.published else ():
            look_up("variant in published", name, self.variants)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        if self.comparisons is not None:
            return list(dict.fromkeys(self.comparisons))
        first, *others = self.variants
        against_first = [(name, first) for name in others]
        return grid.along_last_factor(self.factors) if self.factors else against_first

    @property
    def margins(self) -> dict[str, float]:
        """By measure. That of "accuracy" serves every measure in percent that has none."""
        given = self.margin if isinstance(self.margin, Mapping) else {"accuracy": self.margin}
        return {"accuracy": MARGIN, **given}

    def baseline_of(self, name: str) -> str:
        """The variant at which `name`'s chain of references ends. Itself, if it has none."""
        references = dict(reversed(self.pairs))
        while name in references:
            name = references.pop(name)
        return name

    def preset(self, name: str | None) -> tuple[str | None, Preset]:
        if not self.presets:
            if name is not None:
                raise UserError(f"{self.name} has no presets and runs as written: drop --preset.")
            return None, Preset()
        name = next(iter(self.presets)) if name is None else name
        preset = look_up("preset", name, self.presets)
        return name, preset if isinstance(preset, Preset) else Preset(preset)


def override(
    config: Config, *layers: Overrides, open_weights: Callable[[Any], WeightSource] = WeightSource
) -> Config:
    """Apply `layers` in turn. The model is chosen first, and then gets every `model.FIELD`.

    `pretrained` without `model` brings its own architecture, if the base's is of another family.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        if "optimizer" in layer and not isinstance(layer["optimizer"], str):
            merged = {key: new for key, new in merged.items() if not key.startswith("optimizer.")}
        for key, value in layer.items():
            if key == "optimizer" and isinstance(value, str):
                key = "optimizer.name"
            merged[key] = spelled_out(key, value)
    if "model.num_classes" in merged:
        raise UserError("model.num_classes cannot be set: it is filled in from the data.")
    if isinstance(merged.get("pretrained"), FineTune) and "model" not in merged:
        theirs = open_weights(merged["pretrained"].source).architecture
        if theirs is not None and not isinstance(config.model, type(theirs)):
            merged["model"] = theirs
    return replace_fields(config, merged)
