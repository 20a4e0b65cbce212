import shutil
import socket
import urllib.error
from contextlib import closing

import pytest

from streamgrade.clock import now_micros
from streamgrade.events.times import SECOND
from streamgrade.store.directory import Store
from streamgrade.stream import batch
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.metrics import collector
from streamgrade.stream.metrics.endpoint import metrics_text, serving
from support.messages import append_raw
from support.processes import Metrics, fetch
from support.records import ago, case, escalation, expect, label, match, trace


def scrape(cli):
    with closing(Consumer(Store(cli.store), None, EmbeddedFeed())) as consumer:
        while not consumer.is_caught_up:
            consumer.step()
        return Metrics(metrics_text(consumer).decode())


def test_consumer_grades_as_trials_arrive_and_stops_cleanly(cli, start_consumer):
    consumer = start_consumer()
    assert consumer.url.startswith("http://127.0.0.1:")
    assert fetch(f"{consumer.url}/healthz") == "ok\n"

    cli.ingest(trace(at=ago(days=3)))
    consumer.metrics_when(lambda m: m.sum("trials", outcome="pending") == 1)
    cli.ingest(label(invoice="INV-2"))
    metrics = consumer.metrics_when(lambda m: m.sum("open_incidents") == 1)
    assert metrics.by("window", "window_trials", outcome="wrong-match-auto") == {"7d": 1}
    cli("ack", "--all")
    assert consumer.metrics().sum("open_incidents") == 0
    assert consumer.stop() == 0
    assert "Graded 3 events" in consumer.output


def test_killed_consumer_resumes_without_losing_or_repeating_a_trial(cli, start_consumer):
    cli.ingest(*(r for n in range(15_000) for r in (trace(f"c{n}"), label(f"c{n // 2}"))))
    consumer = start_consumer()
    partway = consumer.metrics_when(lambda m: m.select("lag_events"))
    consumer.kill()
    # A partition that is still catching up is not exported.
    assert bool(partway.select("trials")) == bool(partway.sum("partition_served"))
    assert scrape(cli).by("outcome", "trials") == {"correct-match": 7500, "pending": 7500}


def test_view_deleted_under_a_running_consumer_comes_back(cli, start_consumer):
    cli.ingest(trace())
    consumer = start_consumer()
    consumer.metrics_when(lambda m: m.sum("trials") == 1)
    shutil.rmtree(cli.store / "views")
    consumer.metrics_when(lambda m: m.sum("trials") == 1 and "rebuilding" in consumer.output)


def test_metrics_beside_the_counts(cli):
    cli.ingest(
        case("a", category='a "quoted" \\ one', expected=expect()),
        trace("a", latencyMs=250, costUsd=0.01),
        trace("a", latencyMs=251, final=match("INV-2")),
        trace("a", final=match(confidence=0.5)),
        trace("b", at=ago(hours=2), final=escalation()),
        trace("offline", mode="offline", at=ago(days=9), latencyMs=1),
    )
    append_raw(cli.store, b"junk")
    metrics = scrape(cli)
    assert metrics.by("category", "trials") == {'a "quoted" \\ one': 3, "uncategorised": 1}
    assert len(metrics.select("trials", category="uncategorised")) == 8
    assert [s.value for s in metrics.select("auto_applied_precision", window="all")] == [0.5]
    assert metrics.by("outcome", "auto_applied_trials", window="5m") == {
        "correct-match": 1,
        "wrong-match-auto": 1,
    }
    assert metrics.sum("cost", window="all") == 51
    assert metrics.by("window", "escalated_trials") == {"all": 1, "24h": 1, "7d": 1}
    assert sorted(s.value for s in metrics.select("label_coverage", window="24h")) == [0, 1]
    assert metrics.sum("trial_latency_seconds_bucket", le="0.25") == 1
    assert metrics.sum("trial_latency_seconds_sum") == pytest.approx(0.501)
    assert metrics.sum("trial_spend_usd_count") == 1
    assert metrics.sum("match_confidence_bucket", le="0.9") == 1
    assert metrics.sum("match_confidence_count") == 3
    assert metrics.sum("oldest_pending_age_seconds") == pytest.approx(7200, abs=120)
    assert (metrics.sum("lag_events"), metrics.sum("dead_letters")) == (0, 1)
    for moment in ("last_progress", "last_label", "newest_incident", "newest_dead_letter"):
        seconds = metrics.sum(f"{moment}_timestamp_seconds")
        assert seconds == pytest.approx(now_micros() / SECOND, abs=120)
    assert metrics.by("version", "grader_info") == {cli.json("report")["grader_version"]: 1}


@pytest.mark.parametrize("consumer_rolls", [False, True])
def test_trials_leave_each_window_as_time_passes(cli, monkeypatch, consumer_rolls):
    start = now_micros()
    cli.feed(trace(), trace("ahead", at=ago(hours=-10)))
    for seconds, windows in [
        (0, {"5m": 1, "1h": 1, "24h": 1, "7d": 1}),
        (600, {"1h": 1, "24h": 1, "7d": 1}),
        (36_200, {"5m": 1, "1h": 1, "24h": 2, "7d": 2}),
        (90_000, {"24h": 1, "7d": 2}),
        (700_000, {}),
    ]:
        for module in (collector, batch) if consumer_rolls else (collector,):
            monkeypatch.setattr(module, "now_micros", lambda s=seconds: start + s * SECOND)
        assert scrape(cli).by("window", "window_trials") == windows
        cli.feed(label(invoice=f"INV-{seconds}"))


def test_overflowing_label_values_are_counted_under_other(cli):
    cli.ingest(
        *(
            record
            for n in range(130)
            for record in (
                case(f"c{n}", category=f"k{n}", expected=expect("INV-2")),
                trace(f"c{n}", run=f"r{n}"),
            )
        )
    )
    metrics = scrape(cli)
    runs, categories = metrics.by("run", "trials"), metrics.by("category", "trials")
    assert (len(runs), runs["other"], runs["r129"]) == (21, 110, 1)
    assert (len(categories), categories["other"]) == (101, 30)
    assert metrics.sum("open_incidents") == metrics.sum("window_trials", window="5m") == 130


def test_health_check_fails_when_the_consumer_is_stuck(cli, monkeypatch):
    cli.ingest(trace())
    with closing(Consumer(Store(cli.store), None, EmbeddedFeed())) as consumer:
        consumer.step()
        monkeypatch.setattr("streamgrade.stream.status.STUCK_AFTER_SECONDS", -1)
        with (
            serving(consumer, "127.0.0.1", 0) as url,
            pytest.raises(urllib.error.HTTPError, match="503"),
        ):
            fetch(url.replace("metrics", "healthz"))


def test_port_in_use_names_the_option(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--metrics-port" in cli("consume", "--metrics-port", port, status=2).err


def test_long_backlog_is_decoded_ahead_with_the_same_result(cli):
    cli.ingest(
        *(r for n in range(16_000) for r in (trace(f"c{n}"), label(f"c{n}", f"INV-{n % 2}")))
    )
    log = cli.store / "log/0.db"
    before, damaged, after = log.read_bytes().rpartition(b'"confidence":0.95')
    log.write_bytes(before + damaged.replace(b"95", b"15") + after)
    cli("consume", "--once")
    assert cli.outcomes() == {"correct-match": 7999, "wrong-match-auto": 8000}
    assert cli.json("report")["dead_letters"] == 1
