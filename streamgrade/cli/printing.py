"""Sending a result to the terminal, as JSON, or to a page."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from streamgrade.present.output import Screen, print_json, say, say_warnings

Result = dict[str, Any]


def cases_to_list(max_cases: int | None, as_json: bool) -> int:
    return (100 if as_json else 10) if max_cases is None else max_cases


def print_result(
    result: Result,
    show: Callable[[Screen, Result], None],
    as_json: bool,
    html: Path | None = None,
    title: str = "",
) -> None:
    if html:
        from streamgrade.present.html import HtmlPage

        page = HtmlPage(title)
        show(page, result)
        page.save(html)
        say(f"Wrote {html}.")
    if as_json:
        say_warnings(result["warnings"])
        print_json(result)
    else:
        show(Screen(), result)


def print_report(result: Result, as_json: bool, html: Path | None) -> None:
    is_replay = "flips" in result
    tasks = {result["task"], result.get("live", result)["task"]}
    kind = result["task"] if tasks in ({"match"}, {"extract"}) else "plugin"
    layout = import_module(f"streamgrade.present.{kind}_report")
    show = layout.show_comparison if is_replay else layout.show_report
    print_result(result, show, as_json, html, "Replay" if is_replay else "Report")
