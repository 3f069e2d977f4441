"""A table as Markdown and as LaTeX, in which every cell stays text."""

import re
import textwrap
from typing import Literal

from cnnlab.study.tables import NOTHING, Table

Column = Literal["number", "word", "prose"]

NUMBER = re.compile(r"[+-]?\d[-+\d.,e%* ±]*(?: to \S+| M)?|·")
LONGEST_WORD = 32  # a column with longer cells is wrapped

MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
MARKDOWN_COLUMNS = {"number": "---:", "word": ":---", "prose": ":---"}

MAY_BREAK = "\N{ZERO WIDTH SPACE}"
LATEX_COLUMNS = {"number": "r", "word": "l", "prose": r">{\raggedright\arraybackslash}p{16em}"}
LATEX_SPECIALS = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # or a row's \\ would take them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "·": r"$\cdot$",
        MAY_BREAK: r"\allowbreak{}",
    }
)


def one_line(text: str) -> str:
    """Also without control characters, which neither XML nor TeX allows."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def columns_of(table: Table) -> list[Column]:
    def kind(place: int) -> Column:
        cells = [row[place] for row in table.rows if row[place] not in ("", NOTHING)]
        if place and (not cells or any(map(NUMBER.fullmatch, cells))):
            return "number" if all(len(cell) <= LONGEST_WORD for cell in cells) else "prose"
        return "prose" if any(len(cell) > LONGEST_WORD for cell in cells) else "word"

    return [kind(place) for place in range(len(table.headings))]


def as_markdown(table: Table, caption: str) -> str:
    def text(cell: str) -> str:
        return MARKDOWN_SPECIALS.sub(r"\\\g<0>", one_line(cell))

    headings, *rows = ([*map(text, row)] for row in (table.headings, *table.rows))
    rule = [MARKDOWN_COLUMNS[column] for column in columns_of(table)]
    lines = [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
    if caption:
        lines += ["", text(caption)]
    return "\n".join(lines) + "\n"


def as_latex(table: Table, caption: str) -> str:
    """A bare `tabular`, for the user's own `table`. The caption is a comment."""
    headings, *rows = (
        " & ".join(map(_latex_text, row)) + r" \\" for row in (table.headings, *table.rows)
    )
    columns = "".join(LATEX_COLUMNS[column] for column in columns_of(table))
    lines = [r"% Needs \usepackage{array, booktabs}."]
    if caption:
        lines.append(f"% {one_line(caption)}")
    body = [r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _latex_text(cell: str) -> str:
    words = (  # TeX would let a long one run into the next column
        MAY_BREAK.join(textwrap.wrap(word, 8)) if len(word) > LONGEST_WORD else word
        for word in one_line(cell).split()
    )
    text = " ".join(words).translate(LATEX_SPECIALS)
    if NUMBER.fullmatch(cell):
        return re.sub(r"(?<!\S)-", "$-$", text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)  # or two would be joined into one sign
