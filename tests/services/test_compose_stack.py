"""The services' very commands as local processes, with the demo's synthetic traffic."""

import re
import shlex
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from services import grafana_queries
from services.compose import LocalStack, compose_services
from services.deployed import DASHBOARDS, GRAFANA_RULES, INSTALL_PROMETHEUS, PROMETHEUS_RULES

from support.processes import fetch, wait_until
from support.records import ROOT, trace
from support.services import require
from support.serving import TOKEN


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    services = compose_services(DEMO_RATE="30", STREAMGRADE_TOKEN=TOKEN)
    stack = LocalStack(tmp_path_factory.mktemp("compose"), services)
    with ExitStack() as running:
        for name in sorted(stack.servers, key=lambda name: "depends_on" in services[name]):
            running.enter_context(stack.servers[name])

        def until(condition):
            def is_met():
                for name, server in stack.servers.items():
                    assert server.process.poll() is None, f"{name} stopped: {server.output}"
                return condition()

            wait_until(is_met, seconds=120)

        until(lambda: stack.is_healthy("prometheus") and stack.is_healthy("serve"))
        # The week is in, and one category has enough live trials to look for a jump.
        last_hour = 'sum by (category) (streamgrade_window_trials{window="1h"})'
        until(lambda: stack.prometheus.query(f"{last_hour} > 100"))
        until(lambda: stack.prometheus.query("sum(streamgrade_trials) > 7000"))
        until(lambda: stack.prometheus.query("sum(streamgrade_partition_served) == 6"))
        yield stack


def test_every_health_check_passes(stack):
    for name in stack.servers.keys() - {"demo"}:
        assert stack.is_healthy(name), name


def test_a_trial_posted_with_the_token_reaches_the_store_that_serve_shows(stack):
    url = f"http://127.0.0.1:{stack.port(9787)}/v1/records"
    record = trace("posted-1", trialId="t", mode="offline")
    assert httpx.post(url, json=record, trust_env=False).status_code == 401
    httpx.post(url, json=record, auth=("", TOKEN), trust_env=False, timeout=60).raise_for_status()
    assert wait_until(lambda: not stack.exec("serve", "streamgrade", "show", "posted-1").returncode)


def test_promtool_accepts_the_metrics(stack):
    metrics = fetch(f"http://127.0.0.1:{stack.port(9788)}/metrics")
    command = [require("promtool", INSTALL_PROMETHEUS), "check", "metrics"]
    done = subprocess.run(command, input=metrics, capture_output=True, text=True)
    assert "streamgrade_open_incidents{" in metrics
    assert done.returncode == 0, done.stdout + done.stderr


def test_demo_incident_reaches_the_printer(stack):
    line = r"alertmanager FIRING WrongMatchAuto: Confident wrong match in category \S+ of run demo"
    assert wait_until(lambda: re.search(line, stack.servers["notifications"].output))


def test_prometheus_evaluates_every_rule_and_finds_the_pipeline_healthy(stack):
    def evaluated():
        groups = {
            group["name"]: group["rules"] for group in stack.prometheus.get("rules")["groups"]
        }
        states = {rule["state"] for rule in groups["streamgrade-pipeline"]}
        return states == {"inactive"} and [rule for rules in groups.values() for rule in rules]

    health = {rule["name"]: rule["health"] for rule in wait_until(evaluated)}
    assert health == dict.fromkeys(PROMETHEUS_RULES, "ok")


@pytest.mark.parametrize(
    "name", [name for name in GRAFANA_RULES if name not in grafana_queries.EXTRACT_RULES]
)
def test_grafana_rule_query_returns_data_with_the_labels_that_its_text_names(stack, name):
    grafana_queries.assert_rule_returns_data(stack.prometheus, name)


@pytest.mark.parametrize(
    "title", sorted(grafana_queries.PANELS.keys() - grafana_queries.EXTRACT_PANELS)
)
def test_panel_query_returns_data_with_the_labels_that_its_legend_names(stack, title):
    grafana_queries.assert_panel_returns_data(stack.prometheus, title)


def test_dashboard_filters_have_values(stack):
    grafana_queries.assert_filters_have_values(
        stack.prometheus, DASHBOARDS.keys() - {grafana_queries.EXTRACT}
    )


def test_drill_in_the_manual_notifies_and_resolves(stack):
    def run(line, stdin=""):
        done = stack.exec("consumer", *shlex.split(line), stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def printed(status):
        line = f"{status} WrongMatchAuto: Confident wrong match in category drill of run drill"
        return line in stack.servers["notifications"].output

    manual = (ROOT / "docs" / "alerts.md").read_text()
    drill = re.search(r"exec -T consumer ([^\n]*) <<'END'\n(.*?) *END", manual, re.DOTALL)
    run(*drill.groups())
    assert wait_until(lambda: printed("FIRING"))
    assert "drill-1" in run("streamgrade incidents")
    assert "INV-2" in run("streamgrade show drill-1")
    assert not printed("RESOLVED")
    run(re.search(r"exec consumer (.* --case drill-1)", manual)[1])
    assert wait_until(lambda: printed("RESOLVED"))
