"""Finding and reading image files, of which one bad one must not stop the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cnnlab.data.lazy_array import rows_per_chunk
from cnnlab.data.listing import File, is_image_name, visible_entries
from cnnlab.data.workers import in_parts
from cnnlab.errors import UserError
from cnnlab.inference.framing import Framing

OnProblem = Callable[[str], None]  # is given "PATH: what is wrong with it"


def refuse(problem: str) -> None:
    raise UserError(f"Cannot read {problem}.")


def find_images(paths: Iterable[str | Path], on_problem: OnProblem = refuse) -> list[File]:
    """Files as they are given, and the images at any depth in folders, in order."""
    found: list[File] = []
    for path in (Path(path).expanduser() for path in paths):
        for item in list(_files_or_problems(path)) or [f"{path}: it holds no images"]:
            if isinstance(item, File):
                found.append(item)
            else:
                on_problem(item)
    return found


def read_images(
    files: Sequence[File], framing: Framing, on_problem: OnProblem = refuse
) -> Iterator[tuple[str, np.ndarray]]:
    """The path and pixels of each file that can be read. All cores decode, a little ahead."""
    if not files:
        return
    largest_part = rows_per_chunk(framing.shape, np.uint8)
    for part in in_parts(partial(_read_some, framing), files, largest_part):
        for path, pixels in part:
            if isinstance(pixels, str):
                on_problem(f"{path}: {pixels}")
            else:
                yield path, pixels


def _files_or_problems(path: Path, above: tuple[Path, ...] = ()) -> Iterator[File | str]:
    """Unlike in training, a folder that cannot be listed costs only what is in it."""
    try:
        if not path.is_dir():
            yield File(str(path), path.stat().st_size, "")
        elif (real := path.resolve()) in above:
            yield f"{path}: it is a link to a folder that holds it"
        else:
            for inner in map(Path, visible_entries(path)):
                if is_image_name(inner.name) or inner.is_dir():
                    yield from _files_or_problems(inner, (*above, real))
    except OSError as error:
        yield f"{path}: {_reason(error)}"


def _read_some(framing: Framing, files: Sequence[File]) -> list[tuple[str, np.ndarray | str]]:
    def pixels_or_reason(file: File) -> np.ndarray | str:
        try:
            return framing.of_file(file.read())
        except Exception as error:  # Pillow raises many kinds
            return _reason(error)

    return [(file.path, pixels_or_reason(file)) for file in files]


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")
