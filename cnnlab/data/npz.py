"""Data sets from `.npz` files, whose large arrays are never held in memory."""

import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from cnnlab.data import lazy_array
from cnnlab.data.arrays import from_splits
from cnnlab.data.assembly import split_called
from cnnlab.data.dataset import Dataset
from cnnlab.data.lazy_array import Rows
from cnnlab.errors import UserError

MAX_UNPACKED_BYTES = 16 * 2**30  # of a compressed file; a plain one is read in place
PARTS = {"x": "x", "images": "x", "y": "y", "labels": "y"}
DAMAGE = (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def from_npz(path: Path, name: str | None = None) -> Dataset:
    """Read `x_train` and `y_train`, the same for `val` and `test`, and `class_names`."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = _members(path, archive)
            arrays = {key: _read(file, archive, member) for key, member in members.items()}
            unused = [_name(member) for member in archive.infolist() if not _key(_name(member))]
    except UserError:
        raise
    except DAMAGE as error:
        raise UserError(f"Cannot read {path} as an .npz file of plain arrays: {error}") from error
    names = arrays.pop("class_names", None)
    notes = [f"Left out, as not named like x_test: {', '.join(unused)}."] if unused else []
    class_names = None if names is None else np.asarray(names)
    return from_splits(arrays, class_names, name or path.name, notes)


def _members(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    found = {_name(member): member for member in archive.infolist()}
    members: dict[str, zipfile.ZipInfo] = {}
    for name, member in found.items():
        if key := _key(name):
            if key in members:
                raise UserError(f"{path} has more than one array that could be {key}.")
            members[key] = member
    if missing := [key for key in ("x_train", "y_train") if key not in members]:
        raise UserError(f"{path} lacks {', '.join(missing)}. It has: {', '.join(found)}.")
    unpacked = sum(member.file_size for member in members.values() if member.compress_type)
    if unpacked > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{path} unpacks to {unpacked / 2**30:,.1f} GiB, over the limit of "
            f"{MAX_UNPACKED_BYTES // 2**30}. Save it with numpy.savez, which has no limit."
        )
    return members


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.removesuffix(".npy")


def _key(name: str) -> str | None:
    """Our name for an array, such as "x_train" for "X_train" and for "train_images"."""
    words = re.split("[_ -]", name.lower())
    if words == ["class", "names"]:
        return "class_names"
    if len(words) != 2:
        return None
    for part, word in (words, words[::-1]):
        if part in PARTS and (split := split_called(word)):
            return f"{PARTS[part]}_{split}"
    return None


def _read(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Rows:
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, by_column, dtype = np.lib.format.read_array_header_2_0(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds Python objects, which are never unpickled")
        size = math.prod(shape) * dtype.itemsize
        if size != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not have the size that it states")
        if size <= lazy_array.MEMORY_BYTES:
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)
        if not member.compress_type:
            start = stream.tell() + _content_offset(file, member)
            return lazy_array.in_file(file, shape, dtype, start, "F" if by_column else "C")
        if by_column:
            raise ValueError(f"{member.filename} is in Fortran order: use numpy.ascontiguousarray")
        blocks = iter(lambda: stream.read(lazy_array.CHUNK_BYTES), b"")
        return lazy_array.collect(shape, dtype, (np.frombuffer(b, np.uint8) for b in blocks))


def _content_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    """A member starts with 30 bytes, which end with the lengths of the two fields that follow."""
    file.seek(member.header_offset + 26)
    return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
