"""What else could explain a difference between two variants."""

from cnnlab.study.stored import StoredVariant

NOTICEABLE = 0.01  # a relative difference in cost
COSTS = {"params": "parameters", "macs": "MACs"}


def caveats(variant: StoredVariant, reference: StoredVariant) -> tuple[str, ...]:
    found = [_cost(variant, reference, kind) for kind in COSTS]
    found += [_rates(variant, reference), *map(_edge_of_search, (variant, reference))]
    if variant.config["dataset"] != reference.config["dataset"]:
        found.append("They were trained and tested on different data.")
    return tuple(filter(None, found))


def _cost(variant: StoredVariant, reference: StoredVariant, kind: str) -> str | None:
    ours, theirs = getattr(variant, kind), getattr(reference, kind)
    if theirs in (0, ours):
        return None
    excess, noun = ours / theirs - 1, COSTS[kind]
    if variant.matched_to == reference.name and variant.config["match"] == kind:
        return f"The width of {variant.name} is matched in {noun}, which differ by {excess:+.1%}."
    if abs(excess) < NOTICEABLE:
        return None
    amount = f"{abs(excess):.0%} {'more' if excess > 0 else 'fewer'}"
    if not -0.9 < excess < 1:
        amount = f"{1 + excess:,.1f} times the" if excess > 0 else f"{1 + excess:.2g} times the"
    return f"{variant.name} has {amount} {noun}."


def _rates(*pair: StoredVariant) -> str | None:
    untuned = [side for side in pair if len(side.rates) < 2]
    if len(untuned) == 1:
        return f"The learning rate was tuned for one of them, and not for {untuned[0].name}."
    if not untuned:
        return None
    first, second = (side.rate for side in pair)
    if first is None or second is None:
        return "The learning rate was tuned for neither."
    if first == second:
        return f"They share a learning rate, {first:g}, that was tuned for neither."
    return f"Their learning rates, {first:g} and {second:g}, were not tuned."


def _edge_of_search(variant: StoredVariant) -> str | None:
    if variant.search and all(row["status"] != "ok" for row in variant.search.values()):
        return f"No rate that was tried for {variant.name} worked, so it has the lowest."
    if len(variant.rates) < 2 or variant.rate not in (variant.rates[0], variant.rates[-1]):
        return None
    end = "lowest" if variant.rate == variant.rates[0] else "highest"
    return f"The best rate for {variant.name}, {variant.rate:g}, was the {end} that was tried."
