"""A report, as the JSON that `--json` prints and that the terminal output is drawn from."""

from typing import Any

import numpy as np

from streamgrade.analysis.match_figures import case_patterns, match_figures, match_flips
from streamgrade.analysis.trials import MODE, RUN
from streamgrade.events.times import format_time
from streamgrade.grading.config import MatchConfig
from streamgrade.replay.planned import incomplete_run_warnings, without_held_out
from streamgrade.replay.reading import Graded

Report = dict[str, Any]


def build_report(graded: Graded, max_cases: int) -> Report:
    trials, selection, config = graded.trials, graded.selection, graded.config
    versions = trials.versions()
    if isinstance(config, MatchConfig):
        versions["threshold"] = np.unique(trials["threshold"]).tolist()
        figures = _match_part(graded, config, max_cases)
    else:
        from streamgrade.replay.fields import extract_part

        figures = extract_part(graded, config, max_cases)
    times = trials["at"]
    report = {
        "task": graded.config.task,
        "grader_version": graded.version,
        "selection": {
            "run": selection.run,
            "since": _time(selection.since),
            "until": _time(selection.until),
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
    warnings = graded.gaps.warnings() + incomplete_run_warnings(graded) + _warnings(report)
    return {"warnings": warnings, **report}


def _match_part(graded: Graded, config: MatchConfig, max_cases: int) -> Report:
    trials, costs = graded.trials, config.costs
    listed = without_held_out(graded) if max_cases else graded
    return {
        **match_figures(trials, costs),
        "categories": {name: match_figures(part, costs) for name, part in trials.by_category()},
        "case_patterns": [
            {"case": listed.case_id(index), "trials": sum(outcomes.values()), "outcomes": outcomes}
            for index, outcomes in (case_patterns(listed.trials, max_cases) if max_cases else ())
        ],
        # The keys of field extraction, which every report has.
        "fields": {},
        "cost_per_1000": None,
    }


def build_comparison(old: Graded, new: Graded, max_cases: int) -> Report:
    if isinstance(new.config, MatchConfig):
        flips = {"flips": match_flips(old.trials, new.trials)}
    else:
        from streamgrade.replay.fields import extract_flips

        flips = extract_flips(old, new)
    return build_report(new, max_cases) | flips | {"live": build_report(old, 0)}


def _time(micros: int | None) -> str | None:
    return None if micros is None else format_time(micros)


def _warnings(report: Report) -> list[str]:
    warnings = []
    if letters := report["dead_letters"]:
        warnings.append(
            f"Dead letters, left out of these figures: {letters:,}. See `streamgrade dead-letters`."
        )
    if unclear := report["trials_with_unclear_version"]:
        warnings.append(
            f"Trials that can't get a label: {unclear:,}. They name no set version, and their "
            "cases exist in several. Ingest them as a new --run with --set-version."
        )
    if report["mixed"]:
        mixed = ", ".join(key.replace("_", " ") for key in report["mixed"])
        warnings.append(f"These trials are mixed: they differ in {mixed}.")
    return warnings
