"""Writing results to standard output and messages to standard error."""

import io
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TextIO

from streamgrade.present.text import harmless

if TYPE_CHECKING:
    from streamgrade.present.charts import Bars, Lines

DANGER, CAUTION, FINE, HEADING = "bold red", "yellow", "green", "bold"
_TITLE = "dim"
_LOOKS: dict[str, dict[str, Any]] = {
    DANGER: {"fg": "red", "bold": True},
    CAUTION: {"fg": "yellow"},
    FINE: {"fg": "green"},
    HEADING: {"bold": True},
    _TITLE: {"dim": True},
}


class _Outlet(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outliving_its_reader(stream: TextIO) -> TextIO:
    """Drop what `| head` no longer reads, so that a command still ends with its own status."""
    return stream and io.TextIOWrapper(
        io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        "backslashreplace",
        line_buffering=bool(stream.line_buffering or getattr(stream, "write_through", False)),
    )


def say(message: str) -> None:
    print("\n".join(map(harmless, message.split("\n"))), file=sys.stderr)


def say_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


class Screen:
    """Prints text as text: nothing in it is read as markup or as a terminal command."""

    def line(self, text: str = "", style: str = "") -> None:
        print(_styled(harmless(text), style))

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, HEADING)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.line(f"Warning: {warning}", CAUTION)

    def plot(self, chart: "Bars | Lines") -> None:
        """A terminal has the same figures in its tables. A page draws them too."""

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
        """`align` has < or > for each column. Headers that are all empty are left out."""
        titles = [[harmless(part) for part in header.split("\n")] for header in headers]
        body = [[harmless(cell) for cell in row] for row in rows]
        # A header of several lines ends on the last one.
        head = [*zip_longest(*map(reversed, titles), fillvalue="")][::-1] if any(headers) else []
        lines = [*head, *body]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        # Into a file or a pipe, a table keeps its natural width.
        room = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000
        if sum(widths) + 2 * len(widths) > room or not all("".join(c).isascii() for c in lines):
            print(_wrapped_table(titles if head else [], body, align, room))
            return
        layout = "".join(
            f"  {{:{side}{width}}}" for side, width in zip(align, widths, strict=False)
        )
        for number, cells in enumerate(lines):
            print(_styled(layout.format(*cells).rstrip(), _TITLE if number < len(head) else ""))


def _styled(text: str, style: str) -> str:
    is_wanted = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if not (style and is_wanted) or os.environ.get("NO_COLOR"):
        return text
    from typer import style as paint

    return paint(text, **_LOOKS[style])


def _wrapped_table(titles: list[list[str]], rows: list[list[str]], align: str, room: int) -> str:
    """Rich folds long cells and measures wide letters, but takes a tenth of a replay's time."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=bool(titles), header_style=_TITLE)
    for title, side in zip_longest(titles, align, fillvalue=""):
        table.add_column(
            "\n".join(title), justify="left" if side == "<" else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False, width=room)
    with console.capture() as drawn:
        console.print(Padding(table, (0, 0, 0, 2), expand=False))
    return "\n".join(line.rstrip() for line in drawn.get().splitlines())
