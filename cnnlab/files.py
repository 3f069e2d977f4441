"""Writing files so that a kill at any moment leaves the old content or the new, never half."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cnnlab.errors import UserError


class DamagedFile(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged ({cause}).")


def write_atomically(path: Path, content: str | bytes) -> None:
    with _replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with _replacing(path) as file:
        np.savez(file, **arrays)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
    except OSError as error:
        unfinished.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
    unfinished.replace(path)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The archive's checksums show any damage."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (ValueError, EOFError, FileNotFoundError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFile(path, error) from error


def to_json(record: dict[str, Any], indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so such a value of `record` becomes null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return json.dumps(finite, indent=indent) + "\n"


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_atomically(path, to_json(record, indent=2))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFile(path, error) from error


def as_cell(value: Any) -> Any:
    """For a CSV file. A spreadsheet would take a name such as "+mixup" for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
