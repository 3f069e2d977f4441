"""Numbers in sentences."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def by(sizes: Iterable[int]) -> str:
    """Such as "32x32x3"."""
    return "x".join(map(str, sizes))
