"""From the agent to the pager: Recorder, Kafka, consumers, Prometheus, Alertmanager, a webhook."""

import os
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from services.deployed import DEPLOY
from services.servers import (
    TICK_SECONDS,
    HttpServer,
    PrometheusApi,
    Webhook,
    alertmanager_program,
    copy_config,
    prometheus_program,
)

from streamgrade import Recorder
from support.processes import wait_until
from support.records import expect, match
from support.services import free_port

TOPIC = "paging"
PARTITIONS = 6
RULE_STEP_SECONDS = 5


class Pager:
    """Prometheus and Alertmanager with the shipped files, watching two consumers' ports."""

    def __init__(self, folder, resources):
        programs = {"prometheus": prometheus_program(), "alertmanager": alertmanager_program()}
        ports = {name: free_port() for name in programs}
        self.consumer_ports = [free_port(), free_port()]
        self.prometheus = PrometheusApi(ports["prometheus"])
        self._webhook = resources.enter_context(Webhook())
        self._read = 0

        def rewrite(text):
            targets = ", ".join(f'"127.0.0.1:{port}"' for port in self.consumer_ports)
            text = text.replace('"consumer:9788"', targets)
            text = text.replace("alertmanager:9093", f"127.0.0.1:{ports['alertmanager']}")
            return text.replace("notifications:9789", self._webhook.address)

        for name, more in {"alertmanager": ["--cluster.listen-address="], "prometheus": []}.items():
            config = copy_config(DEPLOY / name, folder / f"{name}-config", rewrite) / f"{name}.yml"
            command = [programs[name], f"--config.file={config}", *more]
            command.append(f"--web.listen-address=127.0.0.1:{ports[name]}")
            storage = "--storage.tsdb.path" if name == "prometheus" else "--storage.path"
            command.append(f"{storage}={folder / name / 'data'}")
            resources.enter_context(HttpServer(folder / name, command, ports[name]))

    def sees(self, query):
        wait_until(lambda: self.prometheus.query(query))

    def _unread(self):
        # The second consumer is down for most of the test, which a slow machine would page for.
        received = self._webhook.received
        return [n for n in received if n["groupLabels"]["alertname"] != "ConsumerDown"][
            self._read :
        ]

    def next(self):
        """Wait for the next notification, and return (status, category, what fires)."""
        notification = wait_until(self._unread)[0]
        self._read += 1
        firing = [alert for alert in notification["alerts"] if alert["status"] == "firing"]
        summaries = [alert["annotations"]["summary"] for alert in firing]
        return notification["status"], notification["groupLabels"].get("category"), summaries

    def stays_quiet(self):
        # A scrape, an evaluation and Alertmanager's wait take a tick each, with room to spare.
        time.sleep(RULE_STEP_SECONDS + 4 * TICK_SECONDS)
        assert self._unread() == []


@pytest.fixture
def pager(tmp_path):
    with ExitStack() as resources:
        yield Pager(tmp_path, resources)


def firing(category, count):
    summary = f"Confident wrong match in category {category} of run agent (live): {count} open"
    return "firing", category, [summary]


def resolved(category):
    return "resolved", category, []


def test_wrong_match_auto_pages_until_it_is_acknowledged(broker, pager, cli, start_consumer):
    def consumer(number, store):
        return start_consumer(
            *("--store", store, "--kafka", broker.address, "--topic", TOPIC, "--group", TOPIC),
            port=pager.consumer_ports[number],
            env=os.environ | {"STREAMGRADE_KAFKA_SESSION_TIMEOUT_MS": "6000"},
        )

    def record(case_id, category, right=None, confidence=0.99, at=None):
        """The agent picks INV-1. The label, if there is one, says `right`."""
        recorder.case(case_id, category=category, at=at)
        with recorder.trial(case_id, at=at) as trial:
            trial.final = match("INV-1", confidence)
        if right:
            recorder.label(case_id, expect(right))
        assert recorder.flush(60)

    def served_by(count):
        serving = "sum by (instance) (streamgrade_partition_served) > 0"
        pager.sees(f"count({serving}) == {count} and sum({serving}) == {PARTITIONS}")

    first = consumer(0, cli.store)
    served_by(1)
    with Recorder(
        cli.folder / "agent", kafka=broker.address, topic=TOPIC, run="agent", mode="live"
    ) as recorder:
        # A right match, a wrong one that went to review, and one without a label page nobody.
        record("right", "exact", right="INV-1")
        record("reviewed", "exact", right="INV-2", confidence=0.6)
        record("late", "partial", at=datetime.now(UTC) - timedelta(days=3))
        pager.sees("sum(streamgrade_trials) == 3 and sum(streamgrade_labelled_trials) > 0")
        pager.stays_quiet()

        # The very first incident, in a category that Prometheus has never seen.
        record("first", "fx", right="INV-2")
        assert pager.next() == firing("fx", 1)

        # A second one notifies again, with no all-clear in between.
        record("second", "fx", right="INV-2")
        assert pager.next() == firing("fx", 2)

        # A label that comes three days late.
        recorder.label("late", expect("INV-2"))
        assert pager.next() == firing("partial", 1)

        # `ack` resolves it. Acknowledging one of two is no news.
        cli("ack", "--case", "late")
        assert pager.next() == resolved("partial")
        cli("ack", "--case", "second")
        pager.sees('sum(streamgrade_open_incidents{category="fx"}) == 1')

        # A replay finds a new wrong-match-auto, and fires nothing.
        flip = {"from": "wrong-match", "to": "wrong-match-auto", "trials": 1}
        assert cli.json("replay", "--threshold", "0.5")["flips"] == [flip]
        pager.stays_quiet()

        # While the consumer is down, `first` stays open and `late` stays closed.
        assert first.stop() == 0
        pager.sees("absent(streamgrade_open_incidents)")
        record("meanwhile", "typo", right="INV-2")
        pager.stays_quiet()

        # What arrived meanwhile pages once it is back.
        first = consumer(0, cli.store)
        assert pager.next() == firing("typo", 1)

    # A consumer with an empty store joins, and has to rebuild every partition when the other dies.
    consumer(1, cli.folder / "elsewhere")
    served_by(2)
    first.kill()
    pager.sees(f"sum(streamgrade_partition_served) < {PARTITIONS}")
    served_by(1)
    pager.stays_quiet()

    cli("ack", "--all", "--store", "elsewhere")
    assert sorted([pager.next(), pager.next()]) == [resolved("fx"), resolved("typo")]
    pager.stays_quiet()
