"""`cnnlab export`."""

from collections.abc import Sequence

from absl import flags

from cnnlab.cli import loading
from cnnlab.cli.parsing import parse
from cnnlab.errors import UserError

USAGE = """\
Write a trial's weights as safetensors, and its whole model, preprocessing included, as a
jax.export artefact that needs only JAX.

  cnnlab export --run WORKDIR/VARIANT/seed_0 --out exported/
"""


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("run", None, loading.RUN_HELP, values)
    purpose = "A folder for all the files, or one of them: NAME.safetensors, .jaxexport or .json."
    flags.DEFINE_string("out", None, purpose, values)


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, define, arguments or ["--help"])
    if given is None:
        return 0
    if given.run is None or given.out is None:
        raise UserError("Give both --run TRIAL_DIR and --out PATH. See --help.")
    from cnnlab.inference.export import export

    for path in export(loading.load(given.run), given.out):
        print(f"Wrote {path}")
    return 0
