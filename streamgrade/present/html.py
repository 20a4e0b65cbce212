"""A report as one HTML page with no script and no outside asset."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamgrade.present import charts
from streamgrade.present.output import CAUTION, DANGER, FINE, HEADING, Screen
from streamgrade.present.text import harmless, number

_PHONE_CHARS = 44
_CLASSES = {DANGER: "danger", CAUTION: "caution", FINE: "fine", HEADING: "scope", "": ""}


class HtmlPage(Screen):
    """Takes what a terminal would be given. The opening lines become the verdict."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._opening: list[tuple[str, str]] = []
        self._plots: list[tuple[str, Any]] = []
        self._blocks: list[tuple[str, Any]] = []

    def line(self, text: str = "", style: str = "") -> None:
        if text and self._blocks:
            self._blocks.append(("line", (text, _CLASSES[style])))
        elif text:
            self._opening.append((text, _CLASSES[style]))

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
        headers = [header.replace("-\n", "-").replace("\n", " ") for header in headers]
        cells = list(rows)
        width = sum(max(map(len, column)) + 1 for column in zip(headers, *cells, strict=True))
        is_wide = len(headers) > 2 and any(headers) and width > _PHONE_CHARS
        self._blocks.append(("table", (headers, cells, align, is_wide)))

    def plot(self, chart: charts.Bars | charts.Lines) -> None:
        if isinstance(chart, charts.Bars):
            if longest := max((sum(values.values()) for _, values in chart.rows), default=0):
                self._plots.append(("bars", (chart, longest)))
        elif layout := charts.laid_out(chart):
            self._plots.append(("lines", layout))

    def save(self, path: Path) -> None:
        environment = Environment(
            loader=PackageLoader("streamgrade.present", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: harmless(value) if type(value) is str else value,
        )
        page = environment.get_template("page.html").render(
            title=self._title,
            verdict=[line for line in self._opening if line[1] != "scope"],
            scope=[text for text, style in self._opening if style == "scope"],
            plots=self._plots,
            blocks=self._blocks,
            size=(charts.WIDTH, charts.HEIGHT),
            number=number,
        )
        path.write_text(page, encoding="utf-8")
