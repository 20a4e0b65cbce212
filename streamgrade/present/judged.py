"""A judge's scores and its agreement with people, for a terminal or a page."""

from collections.abc import Sequence
from typing import Any

from streamgrade.present.output import Screen
from streamgrade.present.text import UNDEFINED, counted, share


def show_judges(screen: Screen, judges: Sequence[dict[str, Any]]) -> None:
    for judge in judges:
        mark = "" if judge["checked"] else ", NOT CHECKED"
        screen.heading(f"{judge['field']}, judged by {judge_name(judge)}{mark}")
        screen.warn(judge["warnings"])
        screen.table(
            ("outcome", "mean score", "meet every criterion"),
            (
                (name, _score(figures["mean_score"]), share(figures["passed"], figures["scored"]))
                for name, figures in [("(all)", judge), *judge["by_outcome"].items()]
            ),
            "<>>",
        )
        rows = [(name, share(met, judge["scored"])) for name, met in judge["criteria"].items()]
        if failures := judge["failures"]:
            rows.append(("not scored", ", ".join(f"{n:,} {kind}" for kind, n in failures.items())))
        if judge["outdated"]:
            rows.append(
                ("left out", f"{judge['outdated']:,} judged on a label or calls since changed")
            )
        if judge["checked"]:
            rows.append(("agreement", _kappa(judge["agreement"])))
        screen.line()
        screen.table(("", ""), rows, "<<")


def show_check(screen: Screen, check: dict[str, Any]) -> None:
    screen.line(f"{judge_name(check)}: {_kappa(check)}")
    rows = [
        ("you pass", f"{check['both_pass']:,}", f"{check['only_person_passes']:,}"),
        ("you fail", f"{check['only_judge_passes']:,}", f"{check['both_fail']:,}"),
    ]
    screen.table(("", "judge passes", "judge fails"), rows, "<>>")
    screen.warn(check["warnings"])


def score_line(score: dict[str, Any]) -> str:
    """Put one of a trial's scores in words."""
    if score["outdated"]:
        verdict = "no score, since the label or the calls have changed"
    elif score["score"] is None:
        verdict = f"no score ({score['failure']})"
    else:
        verdict = f"{len(score['met'])}/{len(score['met']) + len(score['unmet'])}"
        verdict += f", fails {', '.join(score['unmet'])}" if score["unmet"] else ""
    judge = judge_name(score) + ("" if score["checked"] else ", not checked")
    return f"{score['field']}: {verdict}; by {judge}. {score['reason']}".rstrip()


def judge_name(judge: dict[str, Any]) -> str:
    return f"{judge['model']} (prompt {judge['prompt_version']})"


def _score(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2f}"


def _kappa(agreement: dict[str, Any]) -> str:
    if agreement["kappa"] is None:
        return f"kappa is undefined, as {agreement['undefined_because']}"
    low, high = agreement["interval"]
    return (
        f"kappa {agreement['kappa']:.2f} (95% interval {low:.2f} to {high:.2f}) on "
        f"{counted(agreement['texts'], 'text')} of {counted(agreement['cases'], 'case')}"
    )
