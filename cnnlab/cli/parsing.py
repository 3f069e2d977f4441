"""Reading flags. Each command has its own, so nothing is added to absl's global ones."""

import ast
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags, logging

from cnnlab.errors import UserError, unknown

PATH_KEYS = ("dataset", "pretrained", "pretrained.source")  # a path may look like anything


def parse(
    usage: str,
    define: Callable[[flags.FlagValues], None],
    arguments: Sequence[str],
    positional: bool = False,
) -> flags.FlagValues | None:
    """The flags that `define` adds, or None if only help was wanted.

    With `positional`, the arguments that belong to no flag are the list `.positional`.
    """
    values = flags.FlagValues()
    define(values)
    flags.DEFINE_bool("verbose", False, "Log details and tracebacks.", flag_values=values)
    flags.DEFINE_bool("help", False, "Show this help.", short_name="h", flag_values=values)
    try:
        _, *stray = values(["cnnlab", *arguments])
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", _names(values)) from None
    except flags.Error as error:
        raise UserError(f"{error}. See --help.") from None
    if values.help:
        print(usage)
        for name in _names(values):
            text = values[name[2:]].help.split(";\n")[0]  # absl appends a line on repeating
            print(
                textwrap.fill(text, 80, initial_indent=f"  {name:<14}", subsequent_indent=" " * 16)
            )
        return None
    if positional:
        flags.DEFINE_multi_string("positional", stray, "", values)
    elif stray:
        raise UserError(f"Unexpected {stray[0]!r}: each value needs its own flag. See --help.")
    if values.verbose:
        logging.set_verbosity(logging.INFO)
    return values


def parse_overrides(assignments: Sequence[str], example: str = "--set epochs=5") -> dict[str, Any]:
    """`--set KEY=VALUE`s as a dict. The config then checks each value against its field's type."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            flag = example.split()[0]
            raise UserError(f"{flag} takes KEY=VALUE, as in {example}, not {assignment!r}.")
        overrides[key] = text if key in PATH_KEYS and text != "None" else _value(text)
    return overrides


def _value(text: str) -> Any:
    """A Python literal, or else text or a list of words, which need no quotes."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        if "," not in text and not text.startswith(("[", "(")):
            return text
        return tuple(_value(item.strip()) for item in text.strip("[]()").split(",") if item.strip())


def _names(values: flags.FlagValues) -> list[str]:
    return [f"--{name}" for name in values if values[name].name == name]
