"""The update rule and its learning-rate schedule, built from optax."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

import jax
import optax

from cnnlab.errors import UserError, blame
from cnnlab.fields import check_fields, replace_fields, require
from cnnlab.training.weights import by_path

UNGROUPED = ""


@dataclass(frozen=True)
class Optimizer:
    """`name` is "sgd", "adamw", a function of the schedule such as `optax.lion`, or a finished
    optax transformation. `warmup` and `milestones` are shares of the whole training, so they
    follow a change of `epochs`. Of several `learning_rate`s, a study searches for the best.

    `groups` maps a pattern of parameter names, such as "*/bias", to the fields that differ there.
    """

    name: Literal["sgd", "adamw"] | optax.GradientTransformation | Callable[..., Any] = "sgd"
    learning_rate: float | tuple[float, ...] | None = None  # the peak: 0.1 for SGD, else 0.001
    momentum: float | None = None  # 0.9 for SGD, and as AdamW's beta 1
    nesterov: bool = False
    weight_decay: float = 0.0  # of kernels, never of biases and norm scales
    schedule: Literal["constant", "step", "cosine", "one_cycle"] | None = None  # cosine
    warmup: float | None = None  # 0.25 for one_cycle and 0 otherwise
    milestones: tuple[float, ...] = (0.5, 0.75)  # where "step" multiplies the rate by `decay`
    decay: float = 0.1
    clip_norm: float | None = None  # of all gradients together
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_fields(self, "optimizer.")
        for name in ("learning_rate", "weight_decay", "decay"):
            require(self, name, "0 or more", lambda value: 0 <= value < math.inf, "optimizer.")
        if self.learning_rate == ():
            raise UserError("optimizer.learning_rate must not be an empty list.")
        for name in ("momentum", "warmup", "milestones"):
            require(self, name, "from 0 to below 1", lambda value: 0 <= value < 1, "optimizer.")
        require(self, "clip_norm", "above 0", lambda value: value > 0, "optimizer.")
        if ignored := [name for name in _unused_by(self.name) if self._is_set(name)]:
            raise UserError(
                f"optimizer.{ignored[0]} would have no effect on your own transformation. Set it "
                "in the transformation; or, for the rate, schedule and weight decay, give a "
                "function of the schedule, as in Optimizer(optax.lion, learning_rate=1e-4)."
            )
        for pattern in self.groups:
            self._of_group(pattern)

    @property
    def candidates(self) -> tuple[float, ...]:
        """The peak rates, lowest first. A finished transformation has none that can be seen."""
        if isinstance(self.name, optax.GradientTransformation):
            return ()
        if isinstance(self.learning_rate, tuple):
            return tuple(sorted(set(self.learning_rate)))
        default = 0.1 if self.name == "sgd" else 1e-3
        return (default if self.learning_rate is None else self.learning_rate,)

    def rates(self, steps: int) -> optax.Schedule:
        """The learning rate by step, for a training of `steps` steps."""
        peak = self.candidates[0]
        share = 0.25 * (self.schedule == "one_cycle") if self.warmup is None else self.warmup
        rising = min(round(share * steps), steps - 1)
        rest = steps - rising

        def stepped(step: jax.Array) -> jax.Array | float:
            passed = sum(step + rising >= round(at * steps) for at in self.milestones)
            return peak * self.decay**passed

        after = {
            "constant": optax.constant_schedule(peak),
            "step": stepped,
            "cosine": optax.cosine_decay_schedule(peak, rest),
            "one_cycle": optax.linear_schedule(peak, 0.0, rest),
        }[self.schedule or "cosine"]
        if not rising:
            return after
        warmup = optax.linear_schedule(peak / (rising + 1), peak, rising)
        return optax.join_schedules([warmup, after], [rising])

    def build(self, steps: int) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        if not self.groups:
            return optax.chain(clip, *self._rule(steps, kernels))
        rules = {UNGROUPED: optax.chain(*self._rule(steps, kernels))}
        for pattern, changes in self.groups.items():
            decayed = _everything if "weight_decay" in changes else kernels
            group = self._of_group(pattern)
            is_frozen = group.candidates == (0,)  # some rules move weights at any rate
            parts = [optax.set_to_zero()] if is_frozen else group._rule(steps, decayed)
            rules[pattern] = optax.chain(*parts)
        return optax.chain(clip, optax.partition(rules, self._patterns))

    def _of_group(self, pattern: str) -> "Optimizer":
        changes = self.groups[pattern]
        with blame(f"The optimizer's group {pattern!r}"):
            if pattern == UNGROUPED:
                raise UserError("its pattern must not be empty.")
            if changes.keys() & {"groups", "clip_norm"}:
                raise UserError("groups and clip_norm are for the whole optimizer alone.")
            unused = _unused_by(changes.get("name", self.name))
            not_inherited = {name: getattr(Optimizer, name) for name in unused}
            group = replace_fields(self, {**not_inherited, **changes, "groups": {}}, "optimizer.")
            if "learning_rate" in changes and len(group.candidates) > 1:
                raise UserError("only the optimizer's own learning_rate can be searched for.")
        return group

    def _patterns(self, params: Any) -> Any:
        """For each parameter, the first pattern that it matches."""
        names = list(by_path(params))
        found = [next((p for p in self.groups if fnmatchcase(n, p)), UNGROUPED) for n in names]
        if idle := [pattern for pattern in self.groups if pattern not in found]:
            raise UserError(
                f"The optimizer's group {idle[0]!r} gets no parameter. They have names such as "
                f"{names[0]!r} and {names[-1]!r}, and each goes to the first group that matches."
            )
        return jax.tree.unflatten(jax.tree.structure(params), found)

    def _rule(
        self, steps: int, decayed: Callable[[Any], Any]
    ) -> list[optax.GradientTransformation]:
        if isinstance(self.name, optax.GradientTransformation):
            return [self.name]

        rule, momentum = self.name, 0.9 if self.momentum is None else self.momentum
        options = {
            name: getattr(self, name) for name in ("momentum", "nesterov") if self._is_set(name)
        }
        if rule == "sgd":
            rule, options = optax.sgd, {"momentum": momentum, "nesterov": self.nesterov}
        elif rule == "adamw":
            rule, options = optax.adamw, {"b1": momentum, "nesterov": self.nesterov}
        assert callable(rule)
        # A rule that has its own, decoupled decay gets it. For the others it joins the gradient.
        accepted = inspect.signature(rule).parameters
        penalty = optax.add_decayed_weights(self.weight_decay, decayed)
        if "weight_decay" in accepted:
            penalty = optax.identity()
            options |= {name: decayed for name in ("mask", "weight_decay_mask") if name in accepted}
            if self.weight_decay or "weight_decay" not in getattr(rule, "keywords", {}):
                options["weight_decay"] = self.weight_decay
        return [penalty, rule(self.rates(steps), **options)]

    def _is_set(self, name: str) -> bool:
        return getattr(self, name) != getattr(Optimizer, name)


def kernels(params: Any) -> Any:
    """For each parameter, whether it is a kernel and not a bias or a norm's scale."""

    def is_kernel(path: jax.tree_util.KeyPath, value: jax.Array) -> bool:
        return value.ndim > 1 and getattr(path[-1], "key", None) not in ("bias", "scale")

    return jax.tree.map_with_path(is_kernel, params)


def _unused_by(rule: Any) -> tuple[str, ...]:
    """The fields that would have no effect on it."""
    if isinstance(rule, str):
        return ()
    own = ("momentum", "nesterov")
    if callable(rule):
        return tuple(name for name in own if name not in inspect.signature(rule).parameters)
    return (*own, "learning_rate", "weight_decay", "schedule", "warmup", "milestones", "decay")


def _everything(params: Any) -> Any:
    return jax.tree.map(lambda _: True, params)
