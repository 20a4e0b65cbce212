"""The alerts for plug-in tasks, run by promtool over made-up series."""

import pytest
from services.made_up_series import GROUP, JOB, WHERE, incidents, paged, series, serving

WHAT = "Incident of a plug-in task"
PLUGIN = "house.rules:grade"
BUILT_IN = {
    "WrongMatchAuto": ("match", "wrong-match-auto", "Confident wrong match"),
    "PolicyViolation": ("match", "forbidden", "Policy violation"),
    "CriticalFieldWrong": ("extract", "wrong:total", "Wrong value in a critical field"),
    "ForbiddenLabel": ("extract", "forbidden:route", "Forbidden label"),
}


def consumer(task, values="1x9", **labels):
    return [
        *serving(0, values, of=1, **labels),
        series("grader_info", values, task=task, version="v", **labels),
        series("labelled_trials", values, window="all", **GROUP, **labels),
    ]


def test_incidents_of_any_outcome_fire_until_closed_though_no_zero_is_exported(check):
    inputs = [
        *consumer(PLUGIN),
        *incidents("_ 1 1 stale", "_ 100 100 stale", outcome="rude"),
        *incidents("_ _ 1 stale", "_ _ 200 stale", outcome="leak"),
    ]
    expected = {"0m": [], "1m": paged(1, 100, WHAT), "2m": paged(2, 200, WHAT), "3m": []}
    check("PluginIncident", inputs, expected)


@pytest.mark.parametrize("name", BUILT_IN)
def test_outcome_that_two_tasks_share_pages_once_for_each_even_over_a_restart(check, name):
    task, outcome, what = BUILT_IN[name]
    other, restart = {"job": "streamgrade-other"}, "{0} {0} stale _ {0}".format
    inputs = [
        *consumer(PLUGIN, restart(1)),
        *incidents(restart(1), restart(100), outcome=outcome),
        *consumer(task, restart(1), **other),
        *incidents(restart(2), restart(200), outcome=outcome, **other),
    ]
    moments = ("1m", "3m", "4m")
    check("PluginIncident", inputs, dict.fromkeys(moments, paged(1, 100, WHAT)))
    check(name, inputs, dict.fromkeys(moments, paged(2, 200, what, **other)))


def test_grader_errors_add_up_outlive_a_restart_and_end_once_they_are_regraded(check):
    inputs = [
        series("trials", "0 1 stale 1 0x9", outcome="grader-error", **GROUP),
        series("trials", "_ 2 stale 2 0x9", "b", outcome="grader-error", **GROUP),
        series("trials", "50x13", outcome="pending", **GROUP),
    ]
    firing = [(JOB | GROUP, f"The grader failed on 3 of the trials in {WHERE}")]
    check("GraderErrors", inputs, {"0m": [], "1m": firing, "2m": firing, "3m": firing, "10m": []})
