"""What makes two configs the same one, and where they differ when they are not."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from cnnlab.data import Dataset
from cnnlab.data.sources import Source
from cnnlab.fields import field_names
from cnnlab.study.canonical import canonical, digest
from cnnlab.study.notation import is_plain_dict, readable
from cnnlab.training.config import Config

GROUPS = "optimizer.groups"  # the one dict whose order counts: the first that matches wins


class Identity(NamedTuple):
    """A field at its default counts only if it was stored, so later versions can add fields."""

    values: dict[str, Any]  # JSON values by dotted key
    defaults: frozenset[str]  # the keys that have their default

    @property
    def digest(self) -> str:
        return digest({key: self.values[key] for key in self.values.keys() - self.defaults})

    def with_extra(self, values: Mapping[str, Any]) -> "Identity":
        return Identity(self.values | canonical(values), self.defaults.difference(values))

    def with_default_dtype(self, dtype: str) -> "Identity":
        return self.with_extra({"dtype": self.values["dtype"] or dtype})

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """A line for each key that `stored` has otherwise."""
        keys = stored.keys() | (self.values.keys() - self.defaults)
        return sorted(_changes(keys, stored, self.values))


def identify(config: Config, data: Source | None = None) -> Identity:
    """`data` counts by its content, so it may move. Without it, the config's words for it count."""
    data = config.dataset if isinstance(config.dataset, Dataset) else data
    if data is not None:
        config = dataclasses.replace(config, dataset=f"images #{data.fingerprint}")
    entries = list(_entries(config, ""))
    return Identity(
        {key: value for key, value, _ in entries},
        frozenset(key for key, _, is_default in entries if is_default),
    )


def _changes(keys: Iterable[str], old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Of a dict, only the items that changed."""
    for key in keys:
        was, now = old.get(key, "unset"), new.get(key, "unset")
        if was == now:
            if key == GROUPS and list(was) != list(now):
                yield f"{key}: was in the order {readable([*was])}, is now {readable([*now])}"
        elif is_plain_dict(was) and is_plain_dict(now):
            yield from (f"{key}: {line}" for line in _changes(was | now, was, now))
        else:
            yield f"{key}: was {readable(was)}, is now {readable(now)}"


def _entries(owner: Any, prefix: str) -> Iterator[tuple[str, Any, bool]]:
    fields = {field.name: field for field in dataclasses.fields(owner)}
    for name in field_names(owner):
        value, field = getattr(owner, name), fields[name]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            yield prefix + name, canonical(type(value)), False
            yield from _entries(value, f"{prefix}{name}.")
        else:
            default = field.default_factory() if callable(field.default_factory) else field.default
            plain = canonical(value)
            yield prefix + name, plain, plain == canonical(default)
