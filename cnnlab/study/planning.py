"""From an experiment and a command line to checked trials. Mistakes surface here, untrained."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from cnnlab.data import Dataset, preprocessing
from cnnlab.data.selection import for_search, select
from cnnlab.data.sources import Source, decoded, open_source
from cnnlab.errors import UserError, blame, look_up
from cnnlab.fields import checked
from cnnlab.insight.cost import cost
from cnnlab.insight.paper_input import paper_input
from cnnlab.models import Pretrained, load_pretrained
from cnnlab.models.weights.sources import read_checkpoint
from cnnlab.study.canonical import canonical, digest
from cnnlab.study.experiment import Experiment, Overrides, override
from cnnlab.study.identity import Identity, identify
from cnnlab.study.loading import load_experiment
from cnnlab.study.matching import match_width
from cnnlab.study.plan import Plan, Variant
from cnnlab.study.request import Request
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

    resolve = partial(override, experiment.base, preset.overrides)
    configs = {name: resolve(changes, overrides) for name, changes in chosen.items()}
    if overrides:
        _check_still_differ(chosen, configs, resolve, overrides)
    devices.share([config.part_size for config in configs.values()])
    read, choose, hold = cache(open_source), cache(select), cache(for_search)  # one copy for all

    @cache
    def planned(name: str) -> Variant:
        config = configs.get(name) or resolve(experiment.variants[name], overrides)
        source = read(config.dataset)
        size, colour, weights = config.image_size, False, None
        if config.pretrained is not None:
            weights = load_pretrained(config.pretrained.source, config.model)
            size, colour = size or weights.image_size, len(weights.mean) == 3
        dataset = decoded(source, size, paper_input(config.model)[0])
        dataset = choose(dataset, config.train_examples, config.validation_fraction, size, colour)
        baseline = experiment.baseline_of(name) if config.match else name
        target = None if baseline == name else getattr(planned(baseline).cost, str(config.match))
        with blame(f"Variant {name!r}"):
            variant = _variant(config, source, dataset, weights, target)
            search_data = hold(dataset) if variant.rates_to_try else dataset
        return replace(variant, search_data=search_data, matched_to=target and baseline)

    variants = {name: planned(name) for name in chosen}
    _check_sizes_agree(experiment, variants)
    _check_margins(experiment, variants)
    identity = _identify_base(experiment, (preset.overrides, overrides), read)
    return Plan(request, experiment, preset_name, preset, identity, variants, seeds, planned)


def _check_still_differ(
    chosen: dict[str, Overrides],
    configs: dict[str, Config],
    resolve: Callable[[Overrides], Config],
    overrides: Overrides,
) -> None:
    values = {name: identify(config).values for name, config in configs.items()}
    for first, second in itertools.combinations(configs, 2):
        if values[first] == values[second] and (
            identify(resolve(chosen[first])).values != identify(resolve(chosen[second])).values
        ):
            keys = [key for key in overrides if key in {*chosen[first], *chosen[second]}]
            raise UserError(
                f"Setting {', '.join(keys or overrides)} makes the variants {first!r} and "
                f"{second!r} the same. Leave it out, or choose one of them with --variants."
            )


def _identify_base(
    experiment: Experiment, layers: Sequence[Overrides], read: Callable[[Any], Source]
) -> Identity:
    """`model.FIELD` is noted but not applied, for it may suit only the variants' models."""
    shared = {key: value for layer in layers for key, value in layer.items()}
    fields = {key: _spelled_alike(shared[key]) for key in shared if key.startswith("model.")}
    others = ({key: layer[key] for key in layer if key not in fields} for layer in layers)
    base = override(experiment.base, *others)
    unused = all("dataset" in changes for changes in experiment.variants.values())
    identity = identify(base, None if unused and "dataset" not in shared else read(base.dataset))
    return identity.with_extra(fields | _by_content(base))


def _spelled_alike(value: Any) -> Any:
    """1 as 1.0, and "none" as None."""
    return float(value) if type(value) is int else checked("", value, Any)


def _variant(
    config: Config,
    source: Source,
    dataset: Dataset,
    weights: Pretrained | None,
    target_cost: int | None,
) -> Variant:
    config = defaults.filled_in(config, dataset)
    if config.match and target_cost:
        if weights:
            raise UserError("Pretrained weights fix the width, so `match` cannot change it.")
        model = match_width(config.model, dataset.image_shape, config.match, target_cost)
        config = replace(config, model=model)
    preprocessing.check(config.preprocess, dataset.image_shape)
    rehearse(config, dataset, weights.variables if weights else None)
    size = cost(config.model, dataset.image_shape)
    # The cost betrays most edits to a model whose file lies inside cnnlab.
    facts = {"image_shape": dataset.image_shape, **size._asdict(), **_by_content(config)}
    identity = identify(config, source).with_extra(facts)
    return Variant(config, dataset, identity, size, weights, search_data=dataset)


def _by_content(config: Config) -> dict[str, str]:
    """Pretrained weights may move, but not change."""
    if config.pretrained is None:
        return {}
    checkpoint = read_checkpoint(str(config.pretrained.source))
    return {"pretrained.source": f"weights #{digest(canonical(checkpoint))}"}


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
