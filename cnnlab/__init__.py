"""From a question about a convolutional network to an answer that holds up."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cnnlab.errors import UserError
    from cnnlab.inference.loading import load
    from cnnlab.study.closing import report
    from cnnlab.study.experiment import Experiment, Preset, Published
    from cnnlab.study.results import Results
    from cnnlab.study.runner import run
    from cnnlab.training.config import Config
    from cnnlab.training.fine_tuning import FineTune
    from cnnlab.training.muon import muon
    from cnnlab.training.optimizer import Optimizer

__version__ = "0.1.0.dev0"
__all__ = [
    "Config",
    "Experiment",
    "FineTune",
    "Optimizer",
    "Preset",
    "Published",
    "Results",
    "UserError",
    "load",
    "muon",
    "report",
    "run",
]

# Imported on first use, so that `--help` does not wait for JAX.
_HOMES = {
    "Config": "training.config",
    "Experiment": "study.experiment",
    "FineTune": "training.fine_tuning",
    "Optimizer": "training.optimizer",
    "Preset": "study.experiment",
    "Published": "study.experiment",
    "Results": "study.results",
    "UserError": "errors",
    "load": "inference.loading",
    "muon": "training.muon",
    "report": "study.closing",
    "run": "study.runner",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "insight", "layers", "metrics", "models", "ops", "views"):
        return importlib.import_module(f"cnnlab.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'cnnlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cnnlab.{_HOMES[name]}"), name)
