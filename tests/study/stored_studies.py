"""Studies written straight to disk from made-up scores, with no training."""

import json

import numpy as np

from cnnlab.study.layout import Job

CLASSES = ["cat", "dog", "bird"]
DATA = {"name": "pets", "fingerprint": "0", "image_shape": [8, 8, 1], "class_names": CLASSES}
CURVES = [
    {"step": 10 * epoch, "epoch": epoch, "train_accuracy": 1 - 0.5 / epoch, "train_loss": 1 / epoch}
    for epoch in (1, 2, 3)
]


def scores(accuracy, examples=1000, seed=0, classes=3):
    """A trial's test scores, with exactly that share right, on random examples."""
    labels = np.arange(examples) % classes
    right = np.random.default_rng(seed).permutation(examples) < round(accuracy * examples)
    return {
        "true_class": labels,
        "prediction": np.where(right, labels, (labels + 1) % classes),
        "accuracy": right.astype(np.float32),
        "loss": np.where(right, 0.1, 2.0).astype(np.float32),
    }


def write_study(workdir, trials, facts=None, **study):
    """`trials` has a list for each variant: by seed, a dict of scores or a status that is not ok.

    `facts` changes what study.json says of a variant, and the keywords change the rest of it.
    A variant's facts may also have "data" and "curves" for its trials, and "search": by rate, a
    validation accuracy or a status.
    """
    variants = {}
    for name, outcomes in trials.items():
        own = dict((facts or {}).get(name, {}))
        config = {
            "dataset": "images #0",
            "epochs": 3,
            "metrics": {},
            "test_transforms": {},
            "match": None,
        }
        config |= own.pop("config", {})
        data, curves = DATA | own.pop("data", {}), own.pop("curves", CURVES)
        for rate, outcome in own.pop("search", {}).items():
            _write_try(workdir / Job(name, rate=rate).folder, outcome)
        usual = {"params": 1000, "macs": 5000, "rates": [0.1], "matched_to": None}
        variants[name] = usual | {"config": config, "seeds": len(outcomes)} | own
        for seed, outcome in enumerate(outcomes):
            folder = workdir / Job(name, seed).folder
            _write_trial(folder, name, seed, outcome, variants[name], data, curves)
    first, *others = trials
    record = {
        "format_version": 1,
        "experiment": "made_up",
        "question": "Does it help?",
        "preset": None,
        "note": "",
        "commands": ["cnnlab run --experiment made_up.py"],
        "comparisons": [[name, first] for name in others],
        "margins": {"accuracy": 0.5},
        "factors": {},
        "published": None,
        "default_dtype": "float32",
        "config": variants[first]["config"],
        "variants": variants,
    }
    workdir.mkdir(parents=True, exist_ok=True)
    record |= study
    seeds = study.get("looks", [len(trials[first])])
    record["looks"] = [{"pair": list(pair), "seeds": seeds} for pair in record["comparisons"]]
    (workdir / "study.json").write_text(json.dumps(record))
    return workdir


def _write_try(folder, outcome):
    folder.mkdir(parents=True)
    ok = {"status": "ok", "validation_accuracy": outcome, "validation_loss": 1.0}
    row = {"status": outcome, "problem": f"It {outcome}."} if isinstance(outcome, str) else ok
    (folder / "result.json").write_text(json.dumps(row))


def _write_trial(folder, name, seed, outcome, variant, data, curves):
    folder.mkdir(parents=True)
    row = {"variant": name, "seed": seed, "params": variant["params"], "macs": variant["macs"]}
    if isinstance(outcome, str):
        row |= {"status": outcome, "problem": f"It {outcome}."}
    else:
        np.savez(folder / "test_scores.npz", **outcome)
        wrong = np.flatnonzero(outcome["accuracy"] == 0)[:8]
        pictures = np.zeros((len(wrong), 8, 8), np.uint8)
        np.savez(folder / "mistakes.npz", examples=wrong, pictures=pictures)
        measured = [key for key in outcome if key not in ("true_class", "prediction")]
        row |= {f"test_{key}": float(np.mean(outcome[key], dtype=float)) for key in measured}
        row |= {"status": "ok", "test_examples": len(outcome["accuracy"]), "hardware": "CPU"}
        row |= {"compile_seconds": 1.0, "train_seconds": 2.0, "images_per_second": 500.0}
    record = {
        "format_version": 1,
        "config": variant["config"],
        "data": data
        | {"notes": [], "examples": {"train": 30, "test": row.get("test_examples", 0)}},
        "devices": ["cpu:0"],
        "hardware": "CPU",
        "versions": {"python": "3", "cnnlab": "0"},
    }
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in curves))
    (folder / "config.json").write_text(json.dumps(record))
    (folder / "result.json").write_text(json.dumps(row))
