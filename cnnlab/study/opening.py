"""What a study prints before its trials."""

import re

from rich.console import Console

from cnnlab.phrases import counted
from cnnlab.study import colab
from cnnlab.study.notation import readable
from cnnlab.study.plan import Plan, Variant
from cnnlab.study.tables import macs_text
from cnnlab.study.workdir import Workdir
from cnnlab.terminal import print_table
from cnnlab.training import devices, platforms


def print_opening(console: Console, workdir: Workdir, cluster: str | None) -> None:
    plan = workdir.plan
    experiment, variants = plan.experiment, plan.variants.values()
    preset = f" ({plan.preset_name})" if plan.preset_name else ""
    console.print(f"{experiment.name}{preset}: {experiment.question}".rstrip(": "), style="bold")
    _print_data(console, plan)
    for tuned in dict.fromkeys(variant.config.pretrained for variant in variants):
        if tuned is not None:
            console.print(
                f"Weights: {tuned.source}, with a new head{' on a frozen body' * tuned.freeze}"
            )
    by_default = workdir.default_dtype()
    dtypes = " and ".join(dict.fromkeys(v.config.dtype or by_default for v in variants))
    hardware = f"those of each {cluster} task" if cluster else f"{devices.hardware()}, {dtypes}"
    console.print(f"Devices: {hardware}")
    if plan.searches:
        console.print(
            f"Search:  {counted(len(plan.searches), 'training')} to choose learning rates"
        )
    finished = len(plan.trials) - len(workdir.unfinished(plan.trials))
    already = f", {finished} finished already" if finished else ""
    counts = f"{counted(len(variants), 'variant')} x {counted(plan.seeds, 'seed')}"
    console.print(f"Trials:  {len(plan.trials)} ({counts}){already}")
    console.print(f"Workdir: {workdir.path}\n")
    for warning in filter(None, [platforms.unused_accelerator(), colab.warning(workdir.path)]):
        console.print(f"WARNING: {warning}\n", style="bold red")


def print_plan(console: Console, plan: Plan) -> None:
    seeds = f"0 to {plan.seeds - 1}" if plan.seeds > 1 else "0"
    rows = [
        [name, seeds, f"{v.cost.params:,}", macs_text(v.cost.macs), f"{v.steps():,}"]
        for name, v in plan.variants.items()
    ]
    print_table(console, ["variant", "seeds", "parameters", "MACs", "steps"], rows)
    if plan.note:
        console.print(f"\n{plan.note}")
    console.print("\nThis was a dry run: nothing was trained or written.")


def _print_data(console: Console, plan: Plan) -> None:
    lines = []
    for variant in plan.variants.values():
        notes = [*variant.dataset.notes]
        if variant.input() in plan.streamed:
            size = f"{variant.dataset.nbytes / 1e6:,.0f} MB"
            notes.append(f"Its {size} are streamed from the host, not kept on the devices.")
        lines += [f"Data:    {variant.dataset}", *(f"         {note}" for note in notes)]
    for line in dict.fromkeys(lines):
        console.print(line)
    recipes = dict.fromkeys(map(_recipe, plan.variants.values()))
    console.print(f"Recipe:  {'; or '.join(recipes)}")


def _recipe(variant: Variant) -> str:
    """The settings that may have followed from the data."""
    steps = ",".join(map(readable, variant.identity.values["augment"]))
    without_digests = re.sub(r" #\w+", "", steps)
    return f"epochs={variant.config.epochs:g}, augment={without_digests or 'none'}"
