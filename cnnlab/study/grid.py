"""Variants as every combination of the levels of some factors."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from cnnlab.errors import UserError

Factors = Mapping[str, Mapping[str, Mapping[str, Any]]]  # factor: level: overrides


def cell_name(levels: Iterable[str]) -> str:
    return "+".join(levels)


def cells(factors: Factors) -> dict[str, dict[str, Any]]:
    keys = {name: {key for level in factors[name].values() for key in level} for name in factors}
    for first, second in itertools.combinations(factors, 2):
        if shared := keys[first] & keys[second]:
            raise UserError(f"The factors {first!r} and {second!r} both set {min(shared)}.")
    variants: dict[str, dict[str, Any]] = {}
    for levels in itertools.product(*(factor.items() for factor in factors.values())):
        if (name := cell_name(level for level, _ in levels)) in variants:
            raise UserError(f"Two combinations of levels are both called {name!r}.")
        variants[name] = {key: value for _, changes in levels for key, value in changes.items()}
    return variants


def along_last_factor(factors: Factors) -> list[tuple[str, str]]:
    """Each level of the last factor against its first, with the other factors held still."""
    *others, (first, *levels) = factors.values()
    return [
        (cell_name([*held, level]), cell_name([*held, first]))
        for held in itertools.product(*others)
        for level in levels
    ]
