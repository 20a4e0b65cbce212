"""From the agent to the pager: Recorder, Kafka, consumers, Prometheus, Alertmanager, a webhook."""

import os
from datetime import UTC, datetime, timedelta

from streamgrade import Recorder
from support.records import expect, match

TOPIC = "paging"
PARTITIONS = 6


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
