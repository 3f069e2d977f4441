"""The tables and figures as files, in a folder that the user may keep files in too."""

import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import logging

from cnnlab.files import write_atomically
from cnnlab.study.report.blocks import Block, Chart, Folded, Listing, Name, SideBySide
from cnnlab.study.report.markup import as_latex, as_markdown

WRITTEN_FILE = ".written"  # the names of the files that are the report's, one a line
LONGEST_WORD = 40


def files_of(blocks: Iterable[Block]) -> Iterator[tuple[str, bytes]]:
    for block in blocks:
        match block:
            case Chart():
                yield f"{_stem(block.name)}.svg", block.svg
                yield f"{_stem(block.name)}.pdf", block.pdf
            case Listing():
                caption = ": ".join(filter(None, [block.title, block.table.note]))
                yield f"{_stem(block.name)}.md", as_markdown(block.table, caption).encode()
                yield f"{_stem(block.name)}.tex", as_latex(block.table, caption).encode()
            case SideBySide() | Folded():
                yield from files_of(block.blocks)


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces or removes what earlier builds wrote, and nothing else."""
    folder.mkdir(exist_ok=True)
    record, present = folder / WRITTEN_FILE, {path.name for path in folder.iterdir()}
    earlier = present & set(record.read_text("utf-8").splitlines() if record.exists() else ())
    taken = (present - earlier) & files.keys()
    if taken:
        logging.warning(
            "%s holds files that no report wrote: %s. Move them to get the report's own.",
            *(folder, ", ".join(sorted(taken))),
        )
    ours = sorted(files.keys() - taken)
    for name in earlier - files.keys():
        (folder / name).unlink()
    write_atomically(record, "\n".join(ours))  # first, so that a kill leaves no file unlisted
    for name in ours:
        write_atomically(folder / name, files[name])


def _stem(name: Name) -> str:
    """Fit for any file system and for LaTeX's \\input. Different names stay different."""

    def plain(word: str) -> str:
        kept = re.sub(r"[^a-z0-9_+]+", "_", word.lower())[:LONGEST_WORD]
        return word if kept == word else f"{kept}_{zlib.crc32(word.encode()):08x}"

    return "-".join(map(plain, name))
