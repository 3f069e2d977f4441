"""What a study will do: each variant with its data and cost, and the jobs in their order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cnnlab.data import Dataset, preprocessing
from cnnlab.insight.cost import Cost
from cnnlab.models import Pretrained
from cnnlab.study.experiment import Experiment, Preset
from cnnlab.study.identity import Identity
from cnnlab.study.layout import Job
from cnnlab.study.request import Request
from cnnlab.study.stored import CHANGED
from cnnlab.training.config import Config
from cnnlab.training.feed import resident_budget
from cnnlab.training.trainer import count_steps


class Input(NamedTuple):
    """What a variant's model is fed. Variants with the same share one copy on the devices."""

    dataset: Dataset
    method: preprocessing.Method
    known_statistics: tuple[tuple[float, ...], tuple[float, ...]] | None


@dataclass(frozen=True)
class Variant:
    config: Config  # with what follows from the data filled in
    dataset: Dataset
    identity: Identity
    cost: Cost
    pretrained: Pretrained | None
    search_data: Dataset  # with validation images for a test split, if there is a search
    matched_to: str | None  # the variant to whose cost its width was fitted

    @property
    def rates_to_try(self) -> tuple[float, ...]:
        rates = self.config.optimizer.candidates
        return rates if len(rates) > 1 else ()

    def input(self, searching: bool = False) -> Input:
        known = (self.pretrained.mean, self.pretrained.std) if self.pretrained else None
        return Input(self.search_data if searching else self.dataset, self.config.preprocess, known)

    def steps(self, searching: bool = False) -> int:
        return count_steps(self.config, self.input(searching).dataset)[1]


@dataclass(frozen=True)
class Plan:
    request: Request
    experiment: Experiment
    preset_name: str | None
    preset: Preset
    base: Identity  # of the config before any variant changes it
    variants: dict[str, Variant]
    seeds: int
    variant: Callable[[str], Variant]  # any of the experiment's, chosen or not

    @property
    def searches(self) -> list[Job]:
        variants = self.variants.items()
        return [Job(name, rate=rate) for name, variant in variants for rate in variant.rates_to_try]

    @property
    def trials(self) -> list[Job]:
        """Seed by seed, so that a study that is cut short is still balanced."""
        return [Job(variant, seed) for seed in range(self.seeds) for variant in self.variants]

    @property
    def note(self) -> str:
        changed = f"\n{CHANGED} {', '.join(self.request.overrides)}."
        return self.preset.note + changed * bool(self.preset.note and self.request.overrides)

    def row(self, job: Job) -> dict[str, Any]:
        """What is known of a job before it runs."""
        return {
            "variant": job.variant,
            "seed": job.seed,
            **self.variants[job.variant].cost._asdict(),
        }

    @cached_property
    def streamed(self) -> set[Input]:
        """The inputs that find no room on the devices."""
        room, streamed = resident_budget(), set()
        inputs = (v.input(searching) for searching in (False, True) for v in self.variants.values())
        for fed in dict.fromkeys(inputs):
            if fed.dataset.nbytes <= room:
                room -= fed.dataset.nbytes
            else:
                streamed.add(fed)
        return streamed
