"""Writing results to standard output and messages to standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from streamgrade.present.text import harmless

if TYPE_CHECKING:
    from streamgrade.present.charts import Bars, Lines

DANGER, CAUTION, FINE, HEADING = "bold red", "yellow", "green", "bold"


def say(message: str) -> None:
    print("\n".join(map(harmless, message.split("\n"))), file=sys.stderr)


def print_json(value: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


class Screen:
    """Prints text as text: nothing in it is read as markup or as a terminal command."""

    def __init__(self) -> None:
        from rich.console import Console

        # Into a file or a pipe, a table keeps its natural width.
        width = None if sys.stdout.isatty() else 1000
        self._console = Console(markup=False, emoji=False, highlight=False, width=width)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(harmless(text), style=style, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, HEADING)

    def plot(self, chart: "Bars | Lines") -> None:
        """A terminal has the same figures in its tables. A page draws them too."""

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
        """`align` has < or > for each column. Headers that are all empty are left out."""
        from rich.padding import Padding
        from rich.table import Table

        table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="dim")
        for header, side in zip(headers, align, strict=True):
            header = "\n".join(map(harmless, header.split("\n")))
            table.add_column(header, justify="left" if side == "<" else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(harmless, row))
        with self._console.capture() as drawn:
            self._console.print(Padding(table, (0, 0, 0, 2), expand=False))
        print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
