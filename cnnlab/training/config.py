"""Everything that decides a trial, apart from its seed."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import flax.linen as nn
import optax
from jax import Array

from cnnlab.data import Dataset, augmentation, preprocessing
from cnnlab.data.sources import SAMPLE
from cnnlab.errors import UserError
from cnnlab.fields import check_fields, checked, require
from cnnlab.models import create
from cnnlab.training.fine_tuning import FineTune, head_only
from cnnlab.training.optimizer import Optimizer

Dtype = Literal["float32", "bfloat16"]
MEASURES = (
    "accuracy",
    "loss",
    "own_loss",
    "balanced_accuracy",
    "top5_accuracy",
    "shift_consistency",
)
RESERVED_NAMES = (*MEASURES, "examples", "prediction", "true_class", "top5", "balanced")


@dataclass(frozen=True)
class Config:
    """docs/experiments.md describes each field."""

    model: nn.Module
    dataset: str | Path | Dataset = SAMPLE
    optimizer: Optimizer = field(default_factory=Optimizer)
    epochs: float | None = None  # None suits the size of the data
    batch_size: int = 128  # over all devices together
    accumulate: int = 1  # the parts in which a batch goes through the model, one after another
    dtype: Dtype | None = None  # None suits the hardware on which the study begins
    image_size: int | None = None
    train_examples: int | None = None
    validation_fraction: float = 0.0
    preprocess: preprocessing.Method = "standardize"
    augment: tuple[str | augmentation.Augmentation, ...] = (augmentation.AUTO,)
    label_smoothing: float = 0.0
    pretrained: FineTune | None = None  # a source alone stands for FineTune(source)
    match: Literal["params", "macs"] | None = None  # scales model.width to the reference's cost
    loss: Callable[[Array, Array], Array] | None = None  # (logits, soft targets) -> (N,)
    metrics: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    test_transforms: Mapping[str, Callable[[Array], Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("model", "optimizer", "epochs", "augment", "preprocess", "pretrained"):
            object.__setattr__(self, name, spelled_out(name, getattr(self, name)))
        check_fields(self)
        for name in ("epochs", "batch_size", "accumulate", "image_size", "train_examples"):
            require(self, name, "above 0", lambda value: 0 < value < math.inf)
        for name in ("validation_fraction", "label_smoothing"):
            require(self, name, "from 0 to below 1", lambda value: 0 <= value < 1)
        if self.batch_size % self.accumulate:
            raise UserError(
                f"A batch of {self.batch_size} cannot go in {self.accumulate} equal parts. "
                "Set accumulate to a divisor of batch_size."
            )
        for step in self.augment:
            augmentation.check(step)
        for name in (*self.metrics, *self.test_transforms):
            if name in RESERVED_NAMES or not re.fullmatch(r"\w+", name):
                raise UserError(
                    f"{name!r} cannot name a metric or a test transform. Use letters, digits and "
                    f"underscores, and none of: {', '.join(RESERVED_NAMES)}."
                )

    @property
    def part_size(self) -> int:
        """The examples that go through the model at once, over all devices."""
        return self.batch_size // self.accumulate

    @property
    def measures(self) -> list[str]:
        """Those that its trials can have on the test set."""
        changed = (f"{name}_{score}" for name in self.test_transforms for score in MEASURES[:2])
        return [*MEASURES, *self.metrics, *changed]

    @property
    def frozen_body(self) -> bool:
        return self.pretrained is not None and self.pretrained.freeze

    def build_optimizer(self, steps: int) -> optax.GradientTransformation:
        optimizer = self.optimizer.build(steps)
        return head_only(optimizer) if self.frozen_body else optimizer


def spelled_out(key: str, value: Any) -> Any:
    """The full form of a field that was given in short, such as a model by its name."""
    if key == "model" and isinstance(value, str):
        return create(value)
    if key == "model" and isinstance(value, type):
        raise UserError(f"model must be an instance: write {value.__name__}(), with the brackets.")
    if key == "optimizer" and isinstance(value, str | optax.GradientTransformation):
        return Optimizer(value)
    if key == "epochs":
        return None if value in (None, "auto") else checked(key, value, float)
    if key == "augment" and not isinstance(value, tuple | list):
        return () if value in (None, "", "none") else (value,)
    if key == "pretrained" and isinstance(value, str | Path):
        return None if value == "none" else FineTune(value)
    if key == "preprocess" and value is None:
        return "none"
    return value
