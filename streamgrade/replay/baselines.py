"""Baselines: a run in the store, or a small file that is committed so that CI needs no store."""

from pathlib import Path

from streamgrade.analysis.gates.checks import StoredRun
from streamgrade.analysis.gates.runs import RunSummary
from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import quote
from streamgrade.grading.config import Config, parse_config
from streamgrade.store.case_tables import read_case_table, write_case_table

BASELINE_FORMAT = 1


def names_a_file(name: str) -> bool:
    return name.lower().endswith(".json")


def write_baseline(path: Path, run: RunSummary) -> None:
    if not names_a_file(path.name):
        raise StreamgradeError("A baseline's name ends in .json, to tell it from a run's.")
    write_case_table(path, run, BASELINE_FORMAT)


def read_baseline(path: Path) -> tuple[RunSummary, Config]:
    if not path.is_file():
        raise StreamgradeError(
            f"There is no baseline {path}. Save one with `streamgrade baseline --run NAME`."
        )
    run = read_case_table(path, RunSummary, BASELINE_FORMAT, "a baseline")
    try:
        config = parse_config(run.config)
        if not run.cases or any(sum(c.outcomes.values()) != c.trials for c in run.cases.values()):
            raise StreamgradeError("its trials don't add up.")
    except StreamgradeError as error:
        raise StreamgradeError(f"{path}: {error} Save the baseline again.") from None
    # As this release spells it, with the defaults of any settings that are newer than the file.
    run.config = config.model_dump(mode="json", exclude_none=True)
    return run, config


def why_incomplete(stored: StoredRun) -> list[str]:
    """Say what keeps a run from standing as a baseline or being ranked."""
    run, reasons = stored.summary, list(stored.gaps)
    if any(shortfall.missing_cases or shortfall.short_ids for shortfall in stored.shortfalls):
        reasons.append(f"The run {quote(run.run)} is incomplete. Finish it with `run --resume`.")
    # An extraction may leave a field unlabelled for good, so there only a bare document counts.
    if unlabelled := [i for i in run.having("pending") if not run.cases[i].label]:
        reasons.append(f"Cases of the run {quote(run.run)} without a label: {len(unlabelled):,}.")
    return reasons
