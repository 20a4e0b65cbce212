"""A result as lines and tables, drawn in a terminal or written as Markdown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamgrade.present.output import Screen
from streamgrade.present.text import harmless

# Text that Markdown, with GitHub's mentions, links and emoji, leaves as it is.
_PLAIN = re.compile(r"(?:n/a|[^\W_]|(?<=[^\W_])[_-](?=[^\W_])|[.:](?!\D)|[,;%()'\"=]|-(?=\d))*+")


class Line(NamedTuple):
    text: str
    style: str = ""


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    # < or > for each column.
    align: str


class Page(NamedTuple):
    title: Line
    parts: Sequence[Line | Table]


def show_page(screen: Screen, page: Page) -> None:
    for part in (page.title, *page.parts):
        if isinstance(part, Line):
            screen.line(*part)
        else:
            screen.heading(part.title)
            screen.table(part.headers, part.rows, part.align)


def as_markdown(page: Page) -> str:
    blocks = [f"## {_literal(page.title.text)}"]
    for part in page.parts:
        if isinstance(part, Line):
            blocks.append(_literal(part.text))
            continue
        rule = ["---" if side == "<" else "---:" for side in part.align]
        rows = [
            [_literal(cell, in_table=True) for cell in row] for row in (part.headers, *part.rows)
        ]
        lines = (f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
        blocks += [f"### {_literal(part.title)}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _literal(text: str, in_table: bool = False) -> str:
    """Put each word that could be read as markup in a code span, where nothing is."""
    words = [word if _PLAIN.fullmatch(word) else _code(word) for word in harmless(text).split(" ")]
    return " ".join(words).replace("|", "\\|") if in_table else " ".join(words)


def _code(word: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", word)), default=0) + 1)
    # A backslash before a table's escaped bar would cancel the escape.
    word = word.replace("\\|", "\\ |")
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"
