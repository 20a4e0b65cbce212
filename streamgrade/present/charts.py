"""What a page can plot, and the geometry of a line chart."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

WIDTH, HEIGHT = 420, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 16, 10, 42
_MAX_X_LABELS = 7


class Bars(NamedTuple):
    """One stacked bar for each row."""

    title: str
    rows: Sequence[tuple[str, Mapping[str, float]]]
    # Each part's name and tone (a class of the page's style), in stacking order.
    parts: Mapping[str, str]
    # Whether each bar fills the width, or all share one scale.
    as_shares: bool = True


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float | None]]
    dashed: bool = False


class Lines(NamedTuple):
    title: str
    x_label: str
    x_ticks: Sequence[tuple[float, str]]
    lines: Sequence[Line]
    format_y: Callable[[float], str]
    from_zero: bool = True
    # Drawn as an upright rule.
    marked_x: float | None = None


def laid_out(chart: Lines) -> dict[str, Any] | None:
    """Return the chart in SVG coordinates, or None if it has no point."""
    values = [y for line in chart.lines for _, y in line.points if y is not None]
    if not values:
        return None
    y_ticks = _round_ticks(0 if chart.from_zero else min(values), max(values))
    first, last = chart.x_ticks[0][0], chart.x_ticks[-1][0]

    def place_x(x: float) -> float:
        share = (x - first) / (last - first) if last > first else 0.5
        return round(_LEFT + share * (WIDTH - _LEFT - _RIGHT), 1)

    def place_y(y: float) -> float:
        share = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return round(HEIGHT - _BOTTOM - share * (HEIGHT - _TOP - _BOTTOM), 1)

    every = math.ceil(len(chart.x_ticks) / _MAX_X_LABELS)
    return {
        "chart": chart,
        "box": (_LEFT, _TOP, WIDTH - _RIGHT, HEIGHT - _BOTTOM),
        "x_ticks": [(place_x(x), label) for x, label in chart.x_ticks[::-every]],
        "y_ticks": [(place_y(y), chart.format_y(y)) for y in y_ticks],
        "marked_x": None if chart.marked_x is None else place_x(chart.marked_x),
        "lines": [
            (
                line,
                [
                    (place_x(x), place_y(y), chart.format_y(y))
                    for x, y in line.points
                    if y is not None
                ],
            )
            for line in chart.lines
        ],
    }


def _round_ticks(low: float, high: float) -> list[float]:
    if high <= low:
        low, high = (low * 0.9, high) if high > 0 else (0, 1)
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 5)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [round(n * step, 12) for n in range(first, last + 1)]
