"""A stored config's JSON values, written for people. canonical.py makes them."""

from collections.abc import Iterable, Mapping
from typing import Any


def readable(value: Any) -> str:
    """Much as it was typed, such as "[flip, Shift(pixels=2)]". A "#" starts a digest of code."""
    match value:
        case {"call": function, "with": [list(arguments), dict(keywords)]}:
            return _call("partial", [function, *arguments], keywords)
        case {"call": method, "with": owner}:
            return f"{readable(owner)}.{readable(method)}"
        case {"class": str(kind), **fields}:
            name, space, digest = kind.partition(" ")
            return _call(name, [], fields) + space + digest
        case dict():
            return "{" + ", ".join(entries(value)) + "}"
        case list():
            return f"[{', '.join(map(readable, value))}]"
    return str(value)


def is_plain_dict(value: Any) -> bool:
    """Rather than an object or a function, which are stored as dicts too."""
    return isinstance(value, dict) and "class" not in value and "call" not in value


def entries(mapping: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {readable(item)}" for key, item in mapping.items()]


def _call(name: str, arguments: Iterable[Any], keywords: Mapping[Any, Any]) -> str:
    named = (f"{key}={readable(item)}" for key, item in keywords.items())
    return f"{name}({', '.join([*map(readable, arguments), *named])})"
