"""What the commands that use a trained model share."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from absl import flags

import cnnlab
from cnnlab.errors import UserError
from cnnlab.terminal import printable

if TYPE_CHECKING:
    from cnnlab.inference.predictor import Predictor

RUN_HELP = "A finished trial's folder: WORKDIR/VARIANT/seed_N."


def define_source(values: flags.FlagValues) -> None:
    flags.DEFINE_string("run", None, RUN_HELP, values)
    purpose = "Instead, a Hugging Face id, or timm's safetensors file or its folder."
    flags.DEFINE_string("pretrained", None, purpose, values)


def check_source(given: flags.FlagValues) -> None:
    if (given.run is None) == (given.pretrained is None):
        raise UserError("Give one of --run TRIAL_DIR and --pretrained ID. See --help.")


def load(run: str | None, pretrained: str | None = None) -> Predictor:
    """With JAX set up as for training: a device for each core, and compiled programs kept."""
    from cnnlab.training import platforms

    platforms.start(None)
    return cnnlab.load(run, pretrained=pretrained)


class Problems(list[str]):
    """Names each file that cannot be read as it comes up, and counts it for the exit status."""

    def __call__(self, problem: str) -> None:
        self.append(problem)
        print(f"Cannot read {printable(problem)}.", file=sys.stderr)
