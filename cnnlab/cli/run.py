"""`cnnlab run`, which `launch.py` is too."""

import signal
from collections.abc import Sequence

from absl import flags

import cnnlab
from cnnlab.cli.parsing import parse, parse_overrides
from cnnlab.errors import UserError
from cnnlab.study import catalogue

USAGE = """\
Train an experiment's variants and compare them. The same command again resumes.

  python launch.py --experiment all_conv_net     (installed: cnnlab run ...)
  python launch.py --experiment baseline --set model=all_cnn_a --set epochs=2
"""


def define(values: flags.FlagValues) -> None:
    def text(name: str, purpose: str) -> None:
        flags.DEFINE_string(name, None, purpose, values)

    text("experiment", "A name from --list, or your own .py file.")
    text("preset", "quick (the default), standard or paper.")
    text("dataset", "A name such as cifar10, tfds:NAME, a folder of images or an .npz file.")
    flags.DEFINE_list("variants", None, "Only these, with commas between them.", values)
    flags.DEFINE_integer("seeds", None, "How many seeds each variant gets.", flag_values=values)
    flags.DEFINE_multi_string("set", [], "KEY=VALUE, such as model.width=0.5. Repeatable.", values)
    text("workdir", "The study's folder. By default, one under runs/.")
    text("platform", "cpu, gpu or tpu. It is an error if JAX finds none. By default, the best.")
    flags.DEFINE_bool("tensorboard", False, "Also write the curves for TensorBoard.", values)
    flags.DEFINE_bool("report", True, "Write the report at the end. --noreport does not.", values)
    text("cluster", "slurm (or local, to try it): run the trials as a job array.")
    flags.DEFINE_multi_string(
        "resource", [], "KEY=VALUE for each task, such as gpus_per_node=1.", values
    )
    text("coordinator", "Train each trial on several hosts: auto, or the first one's HOST:PORT.")
    flags.DEFINE_integer("hosts", None, "With HOST:PORT, how many there are.", flag_values=values)
    flags.DEFINE_integer("host_index", None, "And which one this is, from 0.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Show the trials and their costs. Train nothing.", values)
    flags.DEFINE_bool("list", False, "List the shipped experiments.", values)


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, define, arguments or ["--help"])
    if given is None:
        return 0
    if given.list:
        for name, path in catalogue.shipped().items():
            print(f"{name:<20}{catalogue.question(path.read_bytes())}")
        return 0
    if given.experiment is None:
        raise UserError(f"--experiment is missing. Choices: {', '.join(catalogue.shipped())}.")
    if given.coordinator or given.hosts or given.host_index is not None:
        from cnnlab.training import hosts

        hosts.join(given.coordinator or "", given.hosts, given.host_index)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    results = cnnlab.run(
        given.experiment,
        preset=given.preset,
        dataset=given.dataset,
        variants=given.variants,
        seeds=given.seeds,
        overrides=parse_overrides(given.set),
        workdir=given.workdir,
        platform=given.platform,
        cluster=given.cluster,
        resources=parse_overrides(given.resource, "--resource gpus_per_node=1"),
        tensorboard=given.tensorboard,
        report=given.report,
        dry_run=given.dry_run,
    )
    return int(any(row["status"] == "failed" for row in results.rows))
