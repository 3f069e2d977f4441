"""The command line: flags and printing only."""

import importlib
import sys
from collections.abc import Sequence

from cnnlab.errors import UserError, look_up

COMMANDS = {
    "run": "train an experiment's variants and compare them",
    "report": "rebuild a study's report, finished or not",
    "summary": "list a model's layers, with their shapes, costs and receptive fields",
    "predict": "name the classes of image files",
    "visualize": "write a page that looks inside a network",
    "export": "write a trial's weights, and a model that needs only JAX",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 if a trial failed, 2 for a user's mistake, 130 if interrupted."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print("Usage: cnnlab COMMAND [FLAGS], or cnnlab COMMAND --help\n")
            print("\n".join(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items()))
            return 0
        look_up("command", command, COMMANDS)
        return importlib.import_module(f"cnnlab.cli.{command}").main(rest)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.stdout = None  # or Python would try to flush it again on its way out
        return 141
    except (UserError, OSError) as error:  # OSError: a full disk, a folder that is read-only
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        if command == "run":
            trouble = f" {interrupt}\n" if interrupt.args else " "
            print(
                f"\nStopped.{trouble}The same command goes on from the last save.", file=sys.stderr
            )
        return 130
