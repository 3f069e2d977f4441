"""What the parts share: the card, the deadline, and the measurements that are finished."""

import argparse
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import cnnlab
from accelerator_parts import datasets
from cnnlab.errors import UserError
from cnnlab.files import write_atomically
from frameworks import processes
from frameworks.processes import ROOT, Environment, Failed, Stopped

# The arguments of `torch.compile`. The torch sides make their own CUDA graphs, of whole steps.
COMPILERS = {
    "torch_eager": None,
    "torch_compiled": {"mode": "default"},
    "torch_tuned": {"mode": "max-autotune-no-cudagraphs"},
    "airbench": None,
    "airbench_tuned": {"mode": "max-autotune"},
}
SIDES = ("cnnlab", "flax", *COMPILERS)
LIBRARIES = ("jax", "flax", "optax", "torch", "airbench")
UNKNOWN = "-"


class Bench:
    def __init__(self, options: argparse.Namespace, results: Path, scratch: Path) -> None:
        self.options, self.tiny, self.scratch = options, options.tiny, scratch
        self.exit_status, self._lacking = 0, list[str]()
        self._deadline = time.monotonic() + options.deadline
        first_card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        self._environment = {"CUDA_VISIBLE_DEVICES": first_card}
        if self.tiny:  # on a busy machine, PyTorch's threads mostly wait for each other
            self._environment["OMP_NUM_THREADS"] = "1"
        self.platform, self.card, count = self.call("card.describe")
        if self.platform == "cpu" and not self.tiny:
            raise UserError(
                "JAX finds no GPU or TPU. If there is one, install JAX's extra for it. "
                "--tiny tries the code on the CPU, and `python benchmarks/cpu` measures a CPU."
            )
        if self.platform != "cpu" and count > 1:
            raise UserError(f"This measures one chip, and JAX finds {count}. Hide the others.")
        self.torch_device = {"gpu": "cuda", "cpu": "cpu"}.get(self.platform)
        self.versions = {name: found for name in LIBRARIES if (found := _version(name))}
        self.folder = results / re.sub(r"\W+", "-", self.card + " tiny" * self.tiny)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.folder / "measurements.json"

    @cached_property
    def cifar10(self) -> Path:
        return datasets.write_cifar10(self.scratch, self.options.dataset, self.tiny)

    def models(self, known: Iterable[str], when_tiny: Sequence[str]) -> list[str]:
        wanted = self.options.models or (when_tiny if self.tiny else known)
        return [name for name in known if name in wanted]

    def peers(self, *sides: str) -> list[str]:
        """Those of PyTorch's that can run here. A tiny run traces once, and compiles nothing."""
        usable = {
            "torch": self.torch_device and "torch" in self.versions,
            "airbench": self.torch_device == "cuda" and "airbench" in self.versions,
        }
        sides = tuple(side for side in sides if not (self.tiny and side.endswith("_tuned")))
        return [side for side in sides if usable[side.partition("_")[0]]]

    def compiler(self, side: str) -> dict[str, str] | None:
        return COMPILERS[side] and ({"backend": "eager"} if self.tiny else COMPILERS[side])

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def call(self, job: str, *arguments: Any, **environment: str | None) -> Any:
        variables = self._environment | environment
        return processes.call(job, *arguments, environment=variables, stop=self.is_late)

    def launch(
        self,
        flags: dict[str, Any],
        overrides: dict[str, Any],
        environment: Environment,
        stop: Callable[[], bool] = lambda: False,
    ) -> None:
        flags = flags | {"dataset": self.cifar10, "platform": self.platform}
        variables = {**self._environment, **environment}
        processes.launch(flags, overrides, variables, lambda: stop() or self.is_late())

    def attempt(self, subject: str, side: str, work: Callable[[], Any]) -> Any:
        """None if it was left out, failed or ran out of time, which the part's table then says."""
        label = f"{subject}, {side}"
        if side not in self.options.sides:
            self._lacking.append(f"Left out by --sides: {label}.")
            return None
        try:
            if self.is_late():
                raise Stopped
            print(f"{label} ...", file=sys.stderr, flush=True)
            return work()
        except Stopped:
            self._lacking.append(f"Not finished, so run this again: {label}.")
            self.exit_status = self.exit_status or 3
        except Failed as error:
            print(error, file=sys.stderr)
            self.fail(f"{label}.")
        return None

    def fail(self, what: str) -> None:
        self._lacking.append(f"FAILED: {what}")
        self.exit_status = 1

    def kept(self, subject: str, side: str, work: Callable[[], Any]) -> Any:
        """`work`'s result, as JSON: measured now, or earlier with the same card and software."""
        label, software = f"{subject}, {side}", self._software(side)
        all_kept = json.loads(self._file.read_text()) if self._file.exists() else {}
        if all_kept.get(label, {}).get("software") == software:
            return all_kept[label]["result"]
        if (result := self.attempt(subject, side, work)) is not None:
            all_kept[label] = {"software": software, "result": result}
            write_atomically(self._file, json.dumps(all_kept, indent=1))
        return result

    def verdict(self, is_met: bool | None, is_complete: bool = True) -> str:
        """On a target that a tiny run cannot judge. A further peer could still turn it."""
        if self.tiny or is_met is None:
            return "not judged"
        return ("met" if is_complete else "met so far") if is_met else "MISSED"

    def report(
        self, title: str, heading: Sequence[str], rows: list[Sequence[str]], *notes: str
    ) -> None:
        """Print a part's Markdown."""
        versions = {"cnnlab": cnnlab.__version__, **self.versions}
        software = ", ".join(f"{name} {version}" for name, version in versions.items())
        warning = " A tiny run: its speeds and accuracies mean nothing." * self.tiny
        print(f"\n## {title}\n\nOn {self.card}, with {software}.{warning}\n")
        for cells in (heading, ["---"] * len(heading), *rows):
            print("|", " | ".join(cells), "|")
        print("", *(f"- {note}" for note in (*notes, *self._lacking)), "", sep="\n", flush=True)
        self._lacking.clear()

    def _software(self, side: str) -> dict[str, str]:
        """So that a change to cnnlab has its side measured again, and spares the peers."""
        software = self.versions | {"XLA_FLAGS": os.environ.get("XLA_FLAGS", "")}
        if not side.startswith("airbench"):
            software.pop("airbench", None)
        if side == "cnnlab":
            files = sorted([*ROOT.glob("cnnlab/**/*.py"), *ROOT.glob("experiments/*.py")])
            software["cnnlab"] = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
        return software


def cell(value: float | None, form: str) -> str:
    return UNKNOWN if value is None else format(value, form)


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
