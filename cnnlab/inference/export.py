"""A trained model in forms that need no cnnlab."""

import json
from collections.abc import Callable
from pathlib import Path

import jax
import jax.export
import numpy as np
import safetensors.numpy
from jax import Array

from cnnlab import ops
from cnnlab.errors import UserError, blame
from cnnlab.files import write_atomically
from cnnlab.inference.predictor import Predictor
from cnnlab.training.weights import by_path

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def export(net: Predictor, out: str | Path) -> list[Path]:
    """Write the folder `out`, or the one file if `out` has its suffix. Nothing is replaced."""
    out = Path(out).expanduser()
    makers: dict[str, Callable[[Predictor], str | bytes]] = {
        "weights.safetensors": weights,
        "model.jaxexport": program,
        "model.json": description,
    }
    by_suffix = {Path(name).suffix: make for name, make in makers.items()}
    if out.suffix in by_suffix:
        wanted = {out: by_suffix[out.suffix]}
    else:
        wanted = {out / name: make for name, make in makers.items()}
    if taken := [out] if out.is_file() else [path for path in wanted if path.exists()]:
        raise UserError(f"{taken[0]} exists already. Remove it, or export to another place.")
    contents = {path: make(net) for path, make in wanted.items()}
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return list(contents)


def weights(net: Predictor) -> bytes:
    """Safetensors in Flax's layout, by names such as "params/stem/conv/kernel"."""
    # The library writes an array's memory as it lies.
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in by_path(net.variables).items()}
    return safetensors.numpy.save(arrays, {"format": "flax", "cnnlab": description(net)})


def program(net: Predictor) -> bytes:
    """A `jax.export` artefact from (batch, H, W, C) uint8 pixels to logits, weights included."""

    @jax.vmap  # so a module may use `len(images)`, which a free batch size does not have
    def logits(pixels: Array) -> Array:
        return net.logits(net.variables, net.preprocess, pixels[None])[0]

    [batch] = jax.export.symbolic_shape("batch")
    pixels = jax.ShapeDtypeStruct((batch, *net.framing.shape), np.uint8)
    with ops.stock(True), blame("JAX cannot export this model"):
        return bytes(jax.export.export(jax.jit(logits), platforms=PLATFORMS)(pixels).serialize())


def description(net: Predictor) -> str:
    """JSON: what a caller must know to feed the artefact, and to read its logits."""
    facts = {
        "class_names": net.class_names,
        "pixels_shape": net.framing.shape,
        "crop_fraction": net.framing.crop_fraction or 1.0,
        "interpolation": net.framing.interpolation,
        "dtype": net.dtype,
        "jax": jax.__version__,
    }
    return json.dumps(facts, indent=2) + "\n"
