"""CIFAR-10 and -100 (Krizhevsky, Learning Multiple Layers of Features from Tiny Images, 2009)."""

import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import filelock
import numpy as np

from cnnlab.data.arrays import from_arrays
from cnnlab.data.dataset import Dataset
from cnnlab.data.download import fetch
from cnnlab.errors import UserError
from cnnlab.folders import data_dir

PIXEL_BYTES = 3 * 32 * 32  # a record is its labels, then the red, green and blue planes
MAX_UNPACKED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Cifar:
    name: str
    archive: str
    sha256: str
    folder: str
    records: dict[str, int]  # in each file; the last is the test split
    names_file: str
    label_bytes: int  # the last is the finest
    address: str = "https://www.cs.toronto.edu/~kriz/"

    def load(self) -> Dataset:
        folder, width = data_dir() / self.folder, self.label_bytes + PIXEL_BYTES
        if not folder.is_dir():
            fetch(self.address, {self.archive: self.sha256}, data_dir())
            with filelock.FileLock(data_dir() / f".{self.folder}.lock"):
                if not folder.is_dir():  # another launcher may have unpacked it meanwhile
                    self._unpack(data_dir() / self.archive, folder)
        for name in self._files:
            path, count = folder / name, self.records.get(name)
            if not path.is_file() or (count and path.stat().st_size != count * width):
                raise UserError(f"{path} is missing or cut short. Delete {folder} to get it anew.")
        records = np.concatenate([np.fromfile(folder / name, np.uint8) for name in self.records])
        labels, planes = np.split(records.reshape(-1, width), [self.label_bytes], axis=1)
        images = planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        names = (folder / self.names_file).read_text("utf-8").split()
        labels, cut = labels[:, -1], -list(self.records.values())[-1]
        return from_arrays(images[:cut], labels[:cut], images[cut:], labels[cut:], names, self.name)

    @property
    def _files(self) -> tuple[str, ...]:
        return (*self.records, self.names_file)

    def _unpack(self, path: Path, folder: Path) -> None:
        """Copy out the known files by name, so that the archive never chooses a path."""
        unfinished = folder.with_name(f".{folder.name}.partial")
        remedy = "Delete it to get it anew."
        unfinished.mkdir(exist_ok=True)
        try:
            with tarfile.open(path, "r:gz") as archive:
                for member in archive:
                    if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                        limit = f"{MAX_UNPACKED_BYTES // 2**20} MiB"
                        raise UserError(f"{path} unpacks to over the limit of {limit}. {remedy}")
                    name = PurePosixPath(member.name).name
                    if name in self._files and (content := archive.extractfile(member)):
                        (unfinished / name).write_bytes(content.read())
        except (tarfile.TarError, EOFError, KeyError, zlib.error) as error:
            raise UserError(f"{path} is damaged ({error}). {remedy}") from error
        if lacking := [name for name in self._files if not (unfinished / name).exists()]:
            raise UserError(f"{path} is not the binary version: it lacks {lacking[0]}. {remedy}")
        unfinished.rename(folder)


CIFAR10 = Cifar(
    name="cifar10",
    archive="cifar-10-binary.tar.gz",
    sha256="c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    folder="cifar-10-batches-bin",
    records={f"data_batch_{n}.bin": 10_000 for n in range(1, 6)} | {"test_batch.bin": 10_000},
    names_file="batches.meta.txt",
    label_bytes=1,
)
CIFAR100 = Cifar(
    name="cifar100",
    archive="cifar-100-binary.tar.gz",
    sha256="58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
    folder="cifar-100-binary",
    records={"train.bin": 50_000, "test.bin": 10_000},
    names_file="fine_label_names.txt",
    label_bytes=2,
)
