"""A report, as the JSON that `--json` prints and that the other outputs are drawn from."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from streamgrade.analysis.calibration import calibration
from streamgrade.analysis.cases import Cases
from streamgrade.analysis.gates.plans import plan_of
from streamgrade.analysis.match_figures import (
    case_patterns,
    match_breakdown,
    steady_breakdown,
    thresholds_in,
)
from streamgrade.analysis.plugin_figures import plugin_figures, plugin_patterns
from streamgrade.analysis.sweep import recommend, sweep_points
from streamgrade.analysis.trials import CATEGORY, MODE, RUN, Trials
from streamgrade.events.models import AuditOpened, TextJudged, TrialRecorded
from streamgrade.events.times import format_time
from streamgrade.grading.config import MatchConfig, version_of
from streamgrade.grading.plugin.config import PluginConfig
from streamgrade.replay.flips import flip_counts
from streamgrade.replay.gaps import dead_letter_warnings
from streamgrade.replay.reading import Graded

Report = dict[str, Any]


def build_report(graded: Graded, max_cases: int) -> Report:
    # NumPy lets go of the interpreter, so the two halves of the work share two cores.
    with ThreadPoolExecutor(1) as beside:
        steady = beside.submit(_steady_part, graded)
        return _merged(_graded_report(graded, max_cases) | _judges(graded), steady.result())


def _steady_part(graded: Graded) -> Report:
    return steady_breakdown(graded.trials) if isinstance(graded.config, MatchConfig) else {}


def _merged(report: Report, part: Report) -> Report:
    for name, figures in part.get("categories", {}).items():
        report["categories"][name] |= figures
    return report | part | {"categories": report["categories"]}


def _judges(graded: Graded) -> Report:
    logs = zip(graded.logs, graded.positions, strict=False)
    if not any(next(log.all_of(TextJudged, up_to), None) for log, up_to in logs):
        return {}
    from streamgrade.replay.judged.figures import judge_figures

    return {"judges": judge_figures(graded)}


def _graded_report(graded: Graded, max_cases: int) -> Report:
    trials, config, versions = graded.trials, graded.config, graded.trials.versions()
    if not isinstance(config, MatchConfig | PluginConfig):
        from streamgrade.replay.extraction import extract_part

        return _framed(graded, versions, extract_part(graded, config, max_cases))

    listed = graded.without_held_out() if max_cases else graded
    if isinstance(config, MatchConfig):
        versions["threshold"] = thresholds_in(trials)
        figures = match_breakdown(trials, config.costs)
        patterns = case_patterns(listed.trials, max_cases) if max_cases else []
    else:
        figures = plugin_figures(trials, config) | {"incident_outcomes": config.incidents}
        figures["categories"] = {
            name: plugin_figures(t, config) for name, t in trials.by_category()
        }
        patterns = plugin_patterns(listed.trials, config, max_cases)
    figures["case_patterns"] = [
        {"case": listed.case_id(index), "trials": sum(outcomes.values()), "outcomes": outcomes}
        for index, outcomes in patterns
    ]
    # The keys of field extraction, which every report has.
    return _framed(graded, versions, figures | {"fields": {}, "cost_per_1000": None})


def build_comparison(
    old: Graded, new: Graded, max_cases: int, flipped: Iterable[Report] = ()
) -> Report:
    """Return two whole reports, and the flips between them."""
    shares_grades = old.trials["labelled"] is new.trials["labelled"]
    with ThreadPoolExecutor(1) as beside:
        steady = beside.submit(_steady_part, new)
        was_steady = steady if shares_grades else beside.submit(_steady_part, old)
        report = build_changes(old, new, flipped, max_cases)
        report["live"] = _merged(report["live"], was_steady.result())
        return _merged(report, steady.result())


def build_changes(
    old: Graded, new: Graded, flipped: Iterable[Report], max_cases: int = 0
) -> Report:
    """Return a comparison without the figures that only its JSON shows."""
    report = _graded_report(new, max_cases) | _judges(new)
    report["flips"], by_category = flip_counts(old, new)
    for name, figures in report["categories"].items():
        figures["flips"] = by_category.get(name, [])
    if new.config.task == "extract":
        from streamgrade.replay.extraction import shared_field_flips

        report["field_flips"] = shared_field_flips(old, new)
    report["flipped_trials"] = [trial | {"at": format_time(trial["at"])} for trial in flipped]
    return report | {"live": _graded_report(old, 0)}


def build_sweep(
    graded: Graded, config: MatchConfig, thresholds: Sequence[float], min_precision: float | None
) -> Report:
    def swept(trials: Trials, searches: int) -> Report:
        points = sweep_points(trials, thresholds, config.costs)
        return {
            "trials": len(trials),
            "points": points,
            **recommend(points, min_precision, searches),
        }

    def each(part: int) -> Report:
        # Whoever picks among these, or uses them all, needs their guarantees to hold together.
        stated = graded.trials.as_stated()
        names = stated.values_of("group", part)
        if len(names) == 1:
            return {names[0]: overall}
        return {name: swept(trials, len(names)) for name, trials in stated.split_by(part)}

    overall = swept(graded.trials, 1)
    figures = {
        "grader_version": version_of(config),
        "cases": Cases(graded.trials).having(None),
        "min_precision": min_precision,
        **overall,
        "categories": each(CATEGORY),
        "by_run": each(RUN),
        "calibration": calibration(graded.trials),
    }
    return _framed(graded, graded.trials.versions(), figures)


def _framed(graded: Graded, versions: Report, figures: Report) -> Report:
    trials, selection, times = graded.trials, graded.selection, graded.trials["at"]
    report = {
        "task": graded.config.task,
        "grader_version": graded.version,
        "what_if": bool(graded.what_if),
        "selection": {
            "run": selection.run,
            "since": _time(selection.since),
            "until": _time(selection.until),
            "as_of": _time(graded.as_of),
        },
        "first_trial_at": _time(int(times.min()) if len(times) else None),
        "last_trial_at": _time(int(times.max()) if len(times) else None),
        "runs": trials.values_of("group", RUN),
        "modes": trials.values_of("group", MODE),
        "versions": versions,
        "mixed": [key for key, values in versions.items() if len(values) > 1],
        "events_behind": graded.gaps.events_behind,
        "missing_partitions": graded.gaps.missing_partitions,
        "dead_letters": graded.dead_letters,
        "trials_with_unclear_version": int(np.count_nonzero(trials["version_unclear"])),
        **figures,
    }
    incomplete = _incomplete_run_warnings(graded) if graded.logs else []
    report = {"warnings": graded.gaps.warnings() + incomplete + _warnings(report), **report}
    return _with_audits(report, graded)


def _with_audits(report: Report, graded: Graded) -> Report:
    if isinstance(graded.config, MatchConfig):
        report |= {"audits": [], "audited": None}
        if any(next(log.all_of(AuditOpened, log.end()), None) for log in graded.logs):
            from streamgrade.replay.audited.figures import add_audits

            add_audits(report, graded, graded.config)
    return report


def _time(micros: int | None) -> str | None:
    return None if micros is None else format_time(micros)


def _warnings(report: Report) -> list[str]:
    warnings = dead_letter_warnings(report["dead_letters"])
    if unclear := report["trials_with_unclear_version"]:
        warnings.append(
            f"Trials that can't get a label: {unclear:,}. They name no set version, and their "
            "cases exist in several. Ingest them as a new --run with --set-version."
        )
    if report["mixed"]:
        mixed = ", ".join(key.replace("_", " ") for key in report["mixed"])
        warnings.append(f"These trials are mixed: they differ in {mixed}.")
    return warnings


def _incomplete_run_warnings(graded: Graded) -> list[str]:
    trials, selection = graded.trials, graded.selection
    if selection.run is None or selection.since or selection.until or not len(trials):
        return []
    plan = plan_of(graded.logs[trials["log"][0]].load(int(trials["position"][0]), TrialRecorded))
    if plan is None or len(trials) >= plan.cases * plan.trials:
        return []
    return [
        f"The run is incomplete: it has {len(trials):,} of {plan.cases * plan.trials:,} trials."
    ]
