"""`cnnlab visualize`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from cnnlab.cli import loading
from cnnlab.cli.parsing import parse
from cnnlab.errors import UserError
from cnnlab.files import write_atomically

USAGE = """\
Write one page that looks inside a network: its volumes, filters, feature maps and receptive
fields, what speaks for a class, what excites a unit, and what a shift does.

  cnnlab visualize --run WORKDIR/VARIANT/seed_0              (on some of its test images)
  cnnlab visualize --pretrained timm/resnet18.a1_in1k --out resnet/ cat.jpg photos/

The first images are shown in detail. All are searched for the patches that excite a unit.
The exit status is 1 if an image could not be read or a view failed.
"""
PAGE_FILE = "visualize.html"


def define(values: flags.FlagValues) -> None:
    def text(name: str, purpose: str) -> None:
        flags.DEFINE_string(name, None, purpose, values)

    loading.define_source(values)
    text("out", f"The folder for {PAGE_FILE}. By default the trial's, or the present one.")
    text("target", "The class to explain, by name or number. By default each image's likeliest.")
    text("layer", "The layer whose units are shown, as `cnnlab summary` names it.")


def main(arguments: Sequence[str]) -> int:
    given = parse(USAGE, define, arguments or ["--help"], positional=True)
    if given is None:
        return 0
    loading.check_source(given)
    from cnnlab import views
    from cnnlab.inference import examples
    from cnnlab.inference.files import find_images

    path = Path(given.out or given.run or ".").expanduser() / PAGE_FILE
    if path.exists() and not views.is_page(path.read_bytes()):
        raise UserError(f"{path} exists and is not cnnlab's. Give --out another folder.")
    net, problems = loading.load(given.run, given.pretrained), loading.Problems()
    if given.positional:
        files = find_images(given.positional, problems)
        if len(used := examples.spread(net, files, views.DETAILED)) < len(files):
            print(f"Using {len(used):,} of the {len(files):,} images, spread over them all.")
        images, names = examples.from_files(net, used, problems)
    else:
        images, names = examples.from_trial(net) if given.run else examples.photograph(net)
    is_number = (given.target or "").isdecimal() and given.target not in net.class_names
    target = int(given.target) if is_number else given.target

    failures: list[str] = []
    page = views.page(net, images, names, net.source, target, given.layer, failures.append)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page)
    print(f"Wrote {path}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return int(bool(problems or failures))
