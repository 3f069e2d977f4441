"""The files in a folder, in the same order on every system."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cnnlab.data.decoding import SUFFIXES
from cnnlab.errors import UserError

MAX_FILE_BYTES = 512 * 2**20
IMAGE_SUFFIXES = {"", *(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)}
SYSTEM_FILES = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "icon\r")


class File(NamedTuple):
    path: str
    size: int
    stamp: str

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise UserError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        with open(self.path, "rb") as file:  # noqa: PTH123, as a Path costs more than a small read
            return file.read()

    def __str__(self) -> str:
        return self.path


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[File]:
    """At any depth and in a fixed order, without what operating systems and editors leave."""
    if (real := folder.resolve()) in above:
        raise UserError(f"{folder} is a link to a folder that holds it.")
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from files_in(Path(entry.path), (*above, real))
        else:
            status = entry.stat(follow_symlinks=entry.is_file())  # a broken link is named later
            times = f"{status.st_mtime_ns} {status.st_ctime_ns}"  # copies may keep the first
            yield File(entry.path, status.st_size, f"{entry.path} {status.st_size} {times}")


def is_image_name(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES  # noqa: PTH122


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [e for e in entries if e.name[0] != "." and e.name.lower() not in SYSTEM_FILES]
    return sorted(shown, key=lambda entry: spelling(entry.name))


def spelling(name: str) -> str:
    """macOS writes "é" as two characters and other systems as one."""
    return unicodedata.normalize("NFC", name)
