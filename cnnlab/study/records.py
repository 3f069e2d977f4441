"""What study.json and a trial's config.json say."""

import platform
from dataclasses import asdict
from importlib import metadata
from typing import Any

import cnnlab
from cnnlab.study import looks
from cnnlab.study.layout import FORMAT_VERSION, Job
from cnnlab.study.plan import Plan
from cnnlab.training import devices

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def study_record(plan: Plan, before: dict[str, Any], done: dict[str, int]) -> dict[str, Any]:
    """The plan, on top of what earlier commands stored. `done` counts each variant's trials."""
    experiment, command = plan.experiment, plan.request.command(plan.seeds)
    variants = before.get("variants", {}) | {
        name: {
            "config": variant.identity.values,
            **variant.cost._asdict(),
            "rates": variant.config.optimizer.candidates,
            "matched_to": variant.matched_to,
            "seeds": plan.seeds,
        }
        for name, variant in plan.variants.items()
    }
    for name in variants.keys() - experiment.variants.keys():  # nothing more is due of these
        variants[name] = variants[name] | {"seeds": 0}
    asked = {name: variant["seeds"] for name, variant in variants.items()}
    seen = looks.updated(looks.from_json(before.get("looks", [])), experiment.pairs, asked, done)
    in_order = dict.fromkeys(name for name in (*experiment.variants, *variants) if name in variants)
    return {
        "format_version": FORMAT_VERSION,
        "experiment": experiment.name,
        "question": experiment.question,
        "preset": plan.preset_name,
        "note": plan.note,
        "commands": list(dict.fromkeys([*before.get("commands", ()), command])),
        "comparisons": experiment.pairs,
        "margins": experiment.margins,
        "looks": looks.to_json(seen),
        "factors": {name: list(levels) for name, levels in experiment.factors.items()},
        "published": experiment.published and asdict(experiment.published),
        "default_dtype": before.get("default_dtype"),  # the first trial's hardware decides it
        "config": plan.base.values,
        "variants": {name: variants[name] for name in in_order},
    }


def trial_record(plan: Plan, job: Job, default_dtype: str) -> dict[str, Any]:
    variant = plan.variants[job.variant]
    dataset = variant.dataset if job.rate is None else variant.search_data
    return {
        "format_version": FORMAT_VERSION,
        "variant": job.variant,
        "seed": job.seed,
        "config": variant.identity.with_default_dtype(default_dtype).values,
        "data": {
            "name": dataset.name,
            "fingerprint": dataset.fingerprint,
            "image_shape": dataset.image_shape,
            "class_names": dataset.class_names,
            "notes": dataset.notes,
            "examples": {name: len(split) for name, split in dataset.splits.items()},
        },
        "devices": [str(device) for device in devices.in_use()],
        "hardware": devices.hardware(),
        "versions": {"python": platform.python_version(), "cnnlab": cnnlab.__version__}
        | {library: metadata.version(library) for library in LIBRARIES},
    }
