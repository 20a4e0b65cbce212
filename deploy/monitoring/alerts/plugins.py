"""Alerts for a task that a plug-in grades, whatever it calls its outcomes."""

from deploy.monitoring.alert import Alert
from deploy.monitoring.alerts.measures import WHERE, open_incidents
from deploy.monitoring.dashboards.pipeline import link
from deploy.monitoring.queries import ANY_OUTCOME, grader_errors

ALERTS = [
    Alert(
        name="PluginIncident",
        severity="critical",
        measure=open_incidents(ANY_OUTCOME, of_plugins=True),
        fires_when=">",
        threshold=0,
        summary=f"Incident of a plug-in task in {WHERE}: {{{{ VALUE }}}} open",
        action="List them with `streamgrade incidents`, and read each with `streamgrade show ID`. "
        "In a live run, undo what the agent did. Then close each with `streamgrade ack --case ID`.",
        panel=link("Open incidents of plug-in tasks"),
        links_to_incidents=True,
    ),
    Alert(
        name="GraderErrors",
        severity="warning",
        measure=grader_errors(),
        fires_when=">",
        threshold=0,
        summary=f"The grader failed on {{{{ VALUE }}}} of the trials in {WHERE}",
        action="They have no grade, and could hide an incident. `streamgrade show ID` gives the "
        "error. Fix the plug-in and restart the consumers.",
        panel=link("Trials that the grader failed on"),
        keep_firing_minutes=5,
    ),
]
