"""`cnnlab predict`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from cnnlab.cli import loading
from cnnlab.cli.parsing import parse
from cnnlab.errors import UserError
from cnnlab.phrases import counted

USAGE = """\
Name the classes of image files, and of the images at any depth in folders.
The exit status is 1 if some could not be read.

  cnnlab predict --run WORKDIR/VARIANT/seed_0 photos/ --csv labels.csv
  cnnlab predict --pretrained timm/resnet18.a1_in1k --top 5 cat.jpg
"""


def define(values: flags.FlagValues) -> None:
    loading.define_source(values)
    flags.DEFINE_string("csv", None, "Write this file instead of printing a table.", values)
    flags.DEFINE_integer(
        "top", 3, "How many classes for each image. By default 3.", 1, None, values
    )


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, define, arguments or ["--help"], positional=True)
    if given is None:
        return 0
    from cnnlab.inference.files import find_images
    from cnnlab.inference.predictions import Prediction, check_csv_path, table_lines, write_csv

    loading.check_source(given)
    csv = None if given.csv is None else Path(given.csv).expanduser()
    problems = loading.Problems()
    if not (files := find_images(given.positional, problems)):
        raise UserError("There is no image to predict. Name files or folders after the flags.")
    if csv:
        check_csv_path(csv)

    net = loading.load(given.run, given.pretrained)
    predictions = [
        Prediction.of(path, probabilities, net.class_names, given.top)
        for path, probabilities in net.predict_files(files, problems)
    ]
    if not predictions:
        raise UserError("None of the images could be read.")
    if csv:
        write_csv(csv, predictions)
        print(f"Wrote {counted(len(predictions), 'prediction')} to {csv}")
    else:
        print(*table_lines(predictions), sep="\n")
    if problems:
        print(f"{len(problems):,} could not be read, as listed above.", file=sys.stderr)
    return int(bool(problems))
