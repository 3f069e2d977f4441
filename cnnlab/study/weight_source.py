"""Pretrained weights as a plan needs them: read for all of its variants, not for each."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import flax.linen as nn

from cnnlab.errors import UserError
from cnnlab.models import Pretrained, load_pretrained
from cnnlab.models.weights.sources import read_checkpoint
from cnnlab.study.canonical import canonical, digest


class WeightSource:
    def __init__(self, source: str | Path) -> None:
        self._source = source
        self._loaded: list[tuple[nn.Module, Pretrained]] = []  # a module may not be hashable

    @cached_property
    def architecture(self) -> nn.Module | None:
        """The one that the weights name, if they do."""
        with suppress(UserError):
            weights = load_pretrained(self._source)
            self._loaded.append((weights.model, weights))
            return weights.model
        return None

    @cached_property
    def fingerprint(self) -> str:
        """Of the content, so the weights may move but not change."""
        return digest(canonical(read_checkpoint(str(self._source))))

    def loaded_into(self, model: nn.Module) -> Pretrained:
        for known, weights in self._loaded:
            if known == model:
                return weights
        weights = load_pretrained(self._source, model)
        self._loaded.append((model, weights))
        return weights
