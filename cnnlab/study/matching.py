"""Scaling a model's width until it costs what another does."""

import math
from functools import cache

import flax.linen as nn

from cnnlab.errors import UserError
from cnnlab.fields import field_names
from cnnlab.insight.cost import cost

CLOSE_ENOUGH = 0.005
MOST_TRIES = 12
FURTHEST = 16  # times wider or narrower


def match_width(model: nn.Module, shape: tuple[int, ...], kind: str, target: int) -> nn.Module:
    """`model` at the width whose `kind` of cost, "params" or "macs", is nearest to `target`.

    Channels are whole numbers, so some mismatch remains.
    """
    if "width" not in field_names(model) or isinstance(model.width, int):
        raise UserError(f"match={kind} needs a model with a float field `width` that scales it.")

    @cache
    def excess(width: float) -> float:
        return math.log(getattr(cost(model.clone(width=width), shape), kind) / target)

    width, tried = model.width, list[float]()
    low, high = width / FURTHEST, width * FURTHEST
    while width not in tried and len(tried) < MOST_TRIES:
        tried.append(width)
        if abs(excess(width)) < CLOSE_ENOUGH:
            break
        low, high = (width, high) if excess(width) < 0 else (low, width)
        guess = width * math.exp(-excess(width) / 2)  # most costs go with the width's square
        width = float(f"{guess if low < guess < high else math.sqrt(low * high):.4g}")
    return model.clone(width=min(tried, key=lambda width: abs(excess(width))))
