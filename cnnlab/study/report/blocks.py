"""What a section is made of. blocks.html shows each kind, and folder.py gives it its files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cnnlab.pages.html import data_uri
from cnnlab.study.report.markup import Column, columns_of
from cnnlab.study.tables import Table

Name = tuple[str, ...]  # the words of a file's name
Marks = Mapping[tuple[int, int], str]  # a CSS class by (row, column)


class Heading(NamedTuple):
    text: str


class Note(NamedTuple):
    text: str


class Commands(NamedTuple):
    lines: list[str]


@dataclass(frozen=True)
class Listing:
    """A table on the page, and in Markdown and LaTeX."""

    name: Name
    table: Table
    title: str = ""
    marks: Marks = field(default_factory=dict)
    is_matrix: bool = False  # one of several: narrow, and the page gives their note once
    is_on_page: bool = True

    @property
    def columns(self) -> list[Column]:
        return columns_of(self.table)


class Chart(NamedTuple):
    name: Name
    description: str
    inches_wide: float
    svg: bytes
    pdf: bytes

    @property
    def uri(self) -> str:
        return data_uri(self.svg, "svg+xml")


class Mistake(NamedTuple):
    uri: str
    is_small: bool
    example: int
    true_class: str
    prediction: str
    probability: str  # that was given to the true class


class Gallery(NamedTuple):
    title: str
    mistakes: list[Mistake]


class SideBySide(NamedTuple):
    """As far as the window's width allows."""

    blocks: Sequence["Block"]


class Folded(NamedTuple):
    summary: str
    blocks: Sequence["Block"]
    is_open: bool = False


Block = str | Heading | Note | Commands | Listing | Chart | Gallery | SideBySide | Folded


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def first_few(blocks: Sequence[Block], count: int) -> Iterator[Block]:
    """Side by side, with those beyond `count` folded away."""
    yield SideBySide(blocks[:count])
    if rest := blocks[count:]:
        yield Folded(f"{len(rest)} more", [SideBySide(rest)])
