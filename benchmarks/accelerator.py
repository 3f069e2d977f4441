"""cnnlab on a GPU or TPU, beside Flax and PyTorch. docs/accelerators.md has the details.

  python benchmarks/accelerator.py [PART...] [--tiny] [--dataset cifar10.npz]

  agreement    the accelerator's results are the CPU's
  throughput   images per second of five models
  speedrun     seconds to 94% on CIFAR-10
  study        4 variants with 10 seeds, from start to report
  paper        the published recipe of the All Convolutional Net

It stops at its deadline, and the same command goes on from there. The tuned peers are slow to
compile: if time is short, begin with --sides cnnlab,flax,torch_eager,torch_compiled,airbench.

The exit status is 2 if it cannot run as asked, 1 if results disagree or a measurement failed, and
otherwise 3 if some are unfinished. A missed target of speed or accuracy does not change it.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # cnnlab need not be installed

from accelerator_parts import agreement, paper, speedrun, study, throughput
from accelerator_parts.bench import SIDES, Bench
from cnnlab.errors import UserError, look_up
from cnnlab.folders import runs_dir
from frameworks.processes import Failed, Stopped

PARTS = {
    "agreement": agreement.run,
    "throughput": throughput.run,
    "speedrun": speedrun.run,
    "study": study.run,
    "paper": paper.run,
}
MODELS = {"agreement": agreement.CASES, "throughput": throughput.BATCHES, "paper": paper.VARIANTS}


def parse() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(usage=__doc__.replace("%", "%%"))
    add = parser.add_argument
    add("parts", nargs="*", default=list(PARTS), help="by default, all")
    add("--tiny", action="store_true", help="only try the code, on any hardware")
    add("--dataset", help="CIFAR-10, as the launcher takes it; by default, cifar10")
    add("--deadline", type=float, default=450, help="seconds, for the whole command")
    add("--results", type=Path, help="the folder that keeps them; by default, runs/accelerator")
    add("--models", type=names, help="only these, in agreement, throughput and paper")
    add("--sides", type=names, default=SIDES, help=f"measure only these of {','.join(SIDES)}")
    add("--seeds", type=int, help="in speedrun, study and paper")
    add("--batch_size", type=int, help="in throughput")
    add("--search", action="store_true", help="in paper, search for the learning rate")
    return parser.parse_intermixed_args()


def check(options: argparse.Namespace) -> None:
    """Before anything is measured."""
    models = [model for part in options.parts for model in MODELS.get(part, ())]
    for kind, known in {"part": PARTS, "side": SIDES, "model": models}.items():
        for name in getattr(options, f"{kind}s") or ():
            look_up(kind, name, dict.fromkeys(known))
    for name in ("deadline", "seeds", "batch_size"):
        if (value := getattr(options, name)) is not None and not value > 0:
            raise UserError(f"--{name} must be above 0.")
    if "speedrun" in options.parts and options.seeds == 1:
        raise UserError("speedrun needs at least 2 seeds, for a spread and for a further seed.")


def main() -> int:
    options = parse()
    check(options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind
    with tempfile.TemporaryDirectory() as scratch:
        by_default = Path(scratch) if options.tiny else runs_dir() / "accelerator"
        bench = Bench(options, options.results or by_default, Path(scratch))
        for part in options.parts:
            PARTS[part](bench)
        return bench.exit_status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (UserError, Failed, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except (Stopped, KeyboardInterrupt):
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        sys.exit(3)
