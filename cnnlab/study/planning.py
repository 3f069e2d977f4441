"""From an experiment and a command line to checked trials. Mistakes surface here, untrained."""

import itertools
from dataclasses import replace
from functools import cache
from typing import Any

from cnnlab.data import Dataset, preprocessing
from cnnlab.data.selection import for_search, select
from cnnlab.data.sources import decoded, open_source
from cnnlab.errors import UserError, blame, look_up
from cnnlab.fields import checked
from cnnlab.insight.cost import cost
from cnnlab.insight.paper_input import paper_input
from cnnlab.models import Pretrained
from cnnlab.study.experiment import Experiment, Overrides, override
from cnnlab.study.identity import Identity, identify
from cnnlab.study.loading import load_experiment
from cnnlab.study.matching import match_width
from cnnlab.study.plan import Plan, Variant
from cnnlab.study.request import Request
from cnnlab.study.weight_source import WeightSource
from cnnlab.training import defaults, devices
from cnnlab.training.config import Config
from cnnlab.training.rehearsal import rehearse


def make_plan(request: Request) -> Plan:
    experiment, overrides = request.experiment, request.overrides
    if not isinstance(experiment, Experiment):
        experiment = load_experiment(experiment)
    preset_name, preset = experiment.preset(request.preset)
    seeds = (preset.seeds or experiment.seeds) if request.seeds is None else request.seeds
    if (seeds := checked("seeds", seeds, int)) < 1:
        raise UserError(f"seeds must be at least 1, not {seeds}.")
    names = experiment.variants if request.variants is None else request.variants
    chosen = {name: look_up("variant", name, experiment.variants) for name in names}
    if not chosen:
        raise UserError(f"Choose at least one variant of: {', '.join(experiment.variants)}.")

    planner = _Planner(experiment, preset.overrides, overrides)
    configs = {name: planner.config(name) for name in chosen}
    if overrides:
        planner.check_still_differ(configs)
    devices.share([config.part_size for config in configs.values()])
    variants = {name: planner.variant(name) for name in chosen}
    _check_sizes_agree(experiment, variants)
    _check_margins(experiment, variants)
    base = planner.base_identity()
    return Plan(request, experiment, preset_name, preset, base, variants, seeds, planner.variant)


class _Planner:
    """Plans each variant once. All share one copy of the data and of any pretrained weights."""

    def __init__(self, experiment: Experiment, preset: Overrides, command_line: Overrides) -> None:
        self._experiment, self._preset, self._command_line = experiment, preset, command_line
        self._open_data, self._open_weights = cache(open_source), cache(WeightSource)
        self._select, self._for_search = cache(select), cache(for_search)
        self.variant = cache(self._plan_variant)

    def config(self, name: str) -> Config:
        return self._overridden(self._preset, self._experiment.variants[name], self._command_line)

    def check_still_differ(self, configs: dict[str, Config]) -> None:
        """The command line must not undo what sets two variants apart."""
        changes = self._experiment.variants

        def as_written(name: str) -> dict[str, Any]:
            return identify(self._overridden(self._preset, changes[name])).values

        values = {name: identify(config).values for name, config in configs.items()}
        for first, second in itertools.combinations(configs, 2):
            if values[first] == values[second] and as_written(first) != as_written(second):
                theirs = {*changes[first], *changes[second]}
                keys = [key for key in self._command_line if key in theirs] or self._command_line
                raise UserError(
                    f"Setting {', '.join(keys)} makes the variants {first!r} and {second!r} the "
                    "same. Leave it out, or choose one of them with --variants."
                )

    def base_identity(self) -> Identity:
        """`model.FIELD` is noted but not applied, for it may suit only the variants' models."""
        layers, shared = (self._preset, self._command_line), {**self._preset, **self._command_line}
        fields = {key: _spelled_alike(shared[key]) for key in shared if key.startswith("model.")}
        others = ({key: layer[key] for key in layer if key not in fields} for layer in layers)
        base = self._overridden(*others)
        is_replaced = all("dataset" in changes for changes in self._experiment.variants.values())
        data = None if is_replaced and "dataset" not in shared else self._open_data(base.dataset)
        return identify(base, data).with_extra(fields | self._weights_by_content(base))

    def _overridden(self, *layers: Overrides) -> Config:
        return override(self._experiment.base, *layers, open_weights=self._open_weights)

    def _plan_variant(self, name: str) -> Variant:
        config, weights = self.config(name), None
        source = self._open_data(config.dataset)
        if config.pretrained is not None:
            weights = self._open_weights(config.pretrained.source).loaded_into(config.model)
        dataset = self._dataset(config, weights)
        baseline = self._experiment.baseline_of(name) if config.match else name
        target = 0 if baseline == name else getattr(self.variant(baseline).cost, str(config.match))
        with blame(f"Variant {name!r}"):
            config = _rehearsed(config, dataset, weights, target)
            size = cost(config.model, dataset.image_shape)
            # The cost betrays most edits to a model whose file lies inside cnnlab.
            facts = {"image_shape": dataset.image_shape, **size._asdict()}
            identity = identify(config, source).with_extra(facts | self._weights_by_content(config))
            is_searched = len(config.optimizer.candidates) > 1
            search_data = self._for_search(dataset) if is_searched else dataset
        return Variant(
            config, dataset, identity, size, weights, search_data, baseline if target else None
        )

    def _dataset(self, config: Config, weights: Pretrained | None) -> Dataset:
        size, colour = config.image_size, False
        if weights:
            size, colour = size or weights.image_size, len(weights.mean) == 3
        whole = decoded(self._open_data(config.dataset), size, paper_input(config.model)[0])
        return self._select(whole, config.train_examples, config.validation_fraction, size, colour)

    def _weights_by_content(self, config: Config) -> dict[str, str]:
        if config.pretrained is None:
            return {}
        fingerprint = self._open_weights(config.pretrained.source).fingerprint
        return {"pretrained.source": f"weights #{fingerprint}"}


def _spelled_alike(value: Any) -> Any:
    """1 as 1.0, and "none" as None."""
    return float(value) if type(value) is int else checked("", value, Any)


def _rehearsed(
    config: Config, dataset: Dataset, weights: Pretrained | None, target_cost: int
) -> Config:
    """With all that follows from the data and from the cost to match, and known to work."""
    config = defaults.filled_in(config, dataset)
    if config.match and target_cost:
        if weights:
            raise UserError("Pretrained weights fix the width, so `match` cannot change it.")
        model = match_width(config.model, dataset.image_shape, config.match, target_cost)
        config = replace(config, model=model)
    preprocessing.check(config.preprocess, dataset.image_shape)
    rehearse(config, dataset, weights.variables if weights else None)
    return config


def _check_sizes_agree(experiment: Experiment, variants: dict[str, Variant]) -> None:
    """Default sizes follow the model and its weights, and must not slip into a comparison."""
    for pair in (pair for pair in experiment.pairs if set(pair) <= variants.keys()):
        first, second = (variants[name] for name in pair)
        sides = [variant.dataset.image_shape[0] for variant in (first, second)]
        by_default = first.config.image_size is None and second.config.image_size is None
        if by_default and first.config.dataset == second.config.dataset and len(set(sides)) > 1:
            raise UserError(
                f"By default {pair[0]!r} would get images of {sides[0]} pixels and {pair[1]!r} of "
                f"{sides[1]}. Set image_size: for all, or in each variant if that is what you mean."
            )


def _check_margins(experiment: Experiment, variants: dict[str, Variant]) -> None:
    """A mistyped measure would silently go without its margin."""
    if len(variants) == len(experiment.variants):
        known = dict.fromkeys(name for v in variants.values() for name in v.config.measures)
        for name in experiment.margins:
            look_up("measure in margin", name, known)
