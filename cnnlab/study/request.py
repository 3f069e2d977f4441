"""What a user asked for, and the command that asks for it again."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnnlab.study.experiment import Experiment


@dataclass(frozen=True)
class Request:
    experiment: Experiment | str | Path
    preset: str | None = None
    variants: tuple[str, ...] | None = None
    seeds: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    workdir: str | Path | None = None

    def command(self, seeds: int) -> str:
        """For a shell, or for Python where the request holds objects."""
        if isinstance(self.experiment, Experiment) or not _is_text(dict(self.overrides)):
            return self._call(seeds)
        words = ["cnnlab", "run", "--experiment", str(self.experiment)]
        words += ["--preset", self.preset] if self.preset else []
        words += ["--variants", ",".join(self.variants)] if self.variants else []
        words += ["--seeds", str(seeds)]
        for key, value in self.overrides.items():
            text = _as_text(value)
            words += ["--dataset", text] if key == "dataset" else ["--set", f"{key}={text}"]
        words += ["--workdir", str(self.workdir)] if self.workdir else []
        return shlex.join(words)

    def _call(self, seeds: int) -> str:
        is_object = isinstance(self.experiment, Experiment)
        overrides = {
            key: _literal(value) if _is_text(value) else ...
            for key, value in self.overrides.items()
        }
        options: dict[str, Any] = {"preset": self.preset, "variants": self.variants, "seeds": seeds}
        options["workdir"] = self.workdir and str(self.workdir)
        given = (f"{name}={value!r}" for name, value in options.items() if value)
        words = ["experiment" if is_object else repr(str(self.experiment)), *given]
        words += [f"overrides={overrides!r}".replace(": Ellipsis", ": ...")] if overrides else []
        return f"cnnlab.run({', '.join(words)})"


def _is_text(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_text, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | Path)


def _literal(value: Any) -> Any:
    """With lists for tuples, and text for paths."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_literal, value))
    return str(value) if isinstance(value, Path) else value


def _as_text(value: Any) -> str:
    """What `--set` reads back as `value`. A flat list needs neither brackets nor quotes."""
    value = _literal(value)
    is_flat = isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
    return ",".join(map(str, value)) if is_flat and len(value) > 1 else str(value)
