"""What hardware there is, and the defaults that follow from it."""

import platform
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from cnnlab.errors import UserError
from cnnlab.folders import cache_dir
from cnnlab.ops import stock
from cnnlab.phrases import counted
from cnnlab.training import cpu
from cnnlab.training.config import Dtype

_count: int | None = None  # of the local devices that the present study uses


def default_dtype(device: jax.Device | None = None) -> Dtype:
    """bfloat16 on TPUs and on GPUs that compute in it: NVIDIA since Ampere, AMD since MI100."""
    chip = device or jax.local_devices()[0]
    if chip.platform == "gpu":
        capability = str(chip.compute_capability)
        if capability.startswith("gfx"):
            native = re.match(r"gfx(908|90a|9[4-9]|1[1-9]\w\w)", capability) is not None
        else:
            native = float(capability) >= 8
        return "bfloat16" if native else "float32"
    return "bfloat16" if chip.platform == "tpu" else "float32"


def hardware() -> str:
    """A label that is equal where speeds can be compared."""
    device, count, cores = in_use()[0], len(in_use()), cpu.cores()
    if device.platform == "cpu":
        label = f"CPU ({_processor()}), {counted(cores, 'core')} as {counted(count, 'device')}"
        label += ", stock operations" * stock.value
    else:
        label = f"{count} x {device.device_kind}"
    return label + f", on each of {jax.process_count()} hosts" * (jax.process_count() > 1)


def in_use() -> list[Any]:
    return jax.local_devices()[:_count]


def share(batch_sizes: Collection[int]) -> None:
    """Choose the devices for a study. All of them, unless they are only our split of the CPU."""
    global _count
    _count, count = jax.local_device_count(), jax.device_count()
    if cpu.is_split_by_us() and jax.process_count() == 1:
        _count = cpu.devices_for(batch_sizes, count)
    elif size := next((size for size in batch_sizes if size % count), None):
        below = size - size % count
        nearest = f"{below} or {below + count}" if below else count
        raise UserError(
            f"{count} devices cannot share a batch of {size} evenly. "
            f"Make it (batch_size over accumulate) a multiple of {count}, such as {nearest}."
        )


def enable_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has set up JAX's cache already."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()  # JAX looks for the folder only at its first compilation


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return name[1].strip() if name else platform.processor() or platform.machine()
