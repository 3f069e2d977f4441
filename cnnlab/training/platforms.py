"""Starting JAX on the platform that was asked for, and noticing an accelerator that it misses."""

import os
from pathlib import Path

import jax

from cnnlab.errors import UserError, look_up
from cnnlab.training import cpu, devices

DEVICE_FILES = Path("/dev")
# What shows that the hardware is there, and the extra that lets JAX use it.
ACCELERATORS = {
    "gpu": ("nvidia[0-9]*", "jax[cuda12]"),
    "tpu": ("accel[0-9]*", "jax[tpu]"),
}


def check_name(platform: str | None) -> None:
    if platform is not None:
        look_up("platform", platform, dict.fromkeys(("cpu", *ACCELERATORS)))


def start(platform: str | None) -> None:
    """Start JAX for training, and refuse to go on if it is on another platform than `platform`."""
    check_name(platform)
    cpu.prepare()
    devices.enable_compilation_cache()
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:  # the second: no platform of the list exists
        asked = _chosen_by_user() and f" on {_chosen_by_user()!r}, which JAX_PLATFORMS names"
        raise UserError(f"JAX cannot start{asked or ''}. {error}".strip()) from error
    if platform == "cpu" != found:
        raise UserError(f"JAX has started on the {found.upper()} already. Restart Python.")
    if platform not in (None, found):
        assert platform is not None
        advice = unused_accelerator() or (
            f"If there is one, install JAX for it: {_install_command(platform)}. "
            "On Colab, choose it under Runtime > Change runtime type."
        )
        raise UserError(f"JAX finds no {platform.upper()}, only a {found.upper()}. {advice}")


def unused_accelerator() -> str | None:
    """What to tell a user whose JAX fell back to the CPU on a machine that has better."""
    if jax.default_backend() != "cpu" or _chosen_by_user():
        return None
    for platform, (pattern, _) in ACCELERATORS.items():
        is_tpu_machine = platform == "tpu" and "TPU_ACCELERATOR_TYPE" in os.environ
        if is_tpu_machine or any(DEVICE_FILES.glob(pattern)):
            return (
                f"This machine has a {platform.upper()} that this JAX cannot use. "
                f"To use it: {_install_command(platform)}"
            )
    return None


def _install_command(platform: str) -> str:
    return f'pip install "{ACCELERATORS[platform][1]}=={jax.__version__}"'


def _chosen_by_user() -> str | None:
    return jax.config.jax_platforms  # type: ignore[attr-defined]
