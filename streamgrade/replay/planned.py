"""What a report owes to a run of the harness: its held-out cases unnamed, and its gaps named."""

from dataclasses import replace

from streamgrade.analysis.gates.plans import plan_of
from streamgrade.analysis.held_out import nameable
from streamgrade.events.models import TrialRecorded
from streamgrade.replay.reading import Graded


def without_held_out(graded: Graded) -> Graded:
    """Whatever lists single cases or trials must list from these."""
    return replace(graded, trials=nameable(graded.trials))


def incomplete_run_warnings(graded: Graded) -> list[str]:
    trials, selection = graded.trials, graded.selection
    if selection.run is None or selection.since or selection.until or not len(trials):
        return []
    plan = plan_of(graded.logs[trials["log"][0]].load(int(trials["position"][0]), TrialRecorded))
    if plan is None or len(trials) >= plan.cases * plan.trials:
        return []
    return [
        f"The run is incomplete: it has {len(trials):,} of {plan.cases * plan.trials:,} trials."
    ]
