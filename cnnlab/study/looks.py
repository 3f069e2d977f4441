"""The numbers of seeds at which the user could have seen a comparison's verdict, and stopped."""

from collections.abc import Iterable, Mapping
from typing import Any

Looks = dict[frozenset[str], list[int]]  # by the two variants' names


def from_json(stored: list[dict[str, Any]]) -> Looks:
    return {frozenset(entry["pair"]): entry["seeds"] for entry in stored}


def to_json(looks: Looks) -> list[dict[str, Any]]:
    return [{"pair": sorted(pair), "seeds": seeds} for pair, seeds in looks.items()]


def updated(
    before: Looks,
    pairs: Iterable[tuple[str, str]],
    asked: Mapping[str, int],
    done: Mapping[str, int],
) -> Looks:
    """After a command. `asked` and `done` count the seeds of each variant in the folder."""
    looks = dict(before)
    for pair in (frozenset(pair) for pair in pairs if set(pair) <= asked.keys()):
        reached = min(done.get(name, 0) for name in pair)
        target = min(max(asked[name], done.get(name, 0)) for name in pair)
        seen = before.get(pair, [])
        if any(count > target for count in seen):
            # Who cuts a study short and settles for fewer seeds may have watched every one.
            seen = list(range(reached + 1))
        looks[pair] = sorted({count for count in (*seen, target) if count > 1})
    return looks
