"""A new grader version takes over with no gap in the metrics, and no page is lost."""

import shutil
import subprocess
from contextlib import closing
from itertools import groupby

import pytest

from streamgrade.grading.config import parse_config
from streamgrade.store.directory import Store
from streamgrade.stream.consumer import Consumer
from streamgrade.stream.feeds import EmbeddedFeed
from streamgrade.stream.metrics.endpoint import metrics_text
from support.processes import STREAMGRADE, Metrics
from support.records import label, trace

# Several batches, so that a new view takes several steps to build.
HISTORY = [*(trace(f"c{n}") for n in range(12_000)), label("c0", "INV-2")]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr("streamgrade.stream.batch._MOST_EVENTS", 5000)


def test_old_version_is_served_and_pages_until_the_new_one_has_caught_up(cli):
    cli.feed(*HISTORY)
    seen = []
    config = parse_config({"threshold": 0.99})
    with closing(Consumer(Store(cli.store), config, EmbeddedFeed())) as consumer:
        while not consumer.is_caught_up:
            consumer.step()
            metrics = Metrics(metrics_text(consumer).decode())
            seen.append((metrics.by("outcome", "trials"), metrics.sum("open_incidents")))
            if len(seen) == 1:
                cli.ingest(label("c1", "INV-2"))
    assert [state for state, _ in groupby(seen)] == [
        ({"pending": 11_999, "wrong-match-auto": 1}, 1),
        ({"pending": 11_998, "wrong-match-auto": 2}, 2),
        ({"pending": 11_998, "wrong-match": 2}, 2),
    ]
    shutil.rmtree(cli.store / "views")
    cli("consume", "--once")
    assert cli.outcomes()["wrong-match"] == len(cli.json("incidents")) == 2


def test_running_consumer_switches_and_switches_back_without_missing_a_scrape(cli, start_consumer):
    cli.feed(*HISTORY)
    consumer = start_consumer()
    consumer.metrics_when(lambda m: m.sum("trials"))
    for text, outcome in (("threshold: 0.99", "wrong-match"), ("", "wrong-match-auto")):
        command = [
            *STREAMGRADE,
            "consume",
            "--config",
            cli.config(text) if text else cli.write("{}"),
        ]
        with subprocess.Popen(command, cwd=cli.folder, stderr=subprocess.PIPE, text=True) as asking:
            while asking.poll() is None:
                metrics = consumer.metrics()
                assert (metrics.sum("trials"), metrics.sum("open_incidents")) == (12_000, 1)
            assert "has switched" in asking.stderr.read()
        consumer.metrics_when(lambda m, outcome=outcome: m.sum("trials", outcome=outcome) == 1)
        assert cli.outcomes()[outcome] == 1
    assert consumer.process.poll() is None


def test_interrupted_switch_is_finished_by_the_next_consumer(cli):
    cli.feed(*HISTORY)
    config = parse_config({"threshold": 0.99})
    with closing(Consumer(Store(cli.store), config, EmbeddedFeed())) as consumer:
        consumer.step()
    assert "wrong-match-auto" in cli.outcomes()
    cli("consume", "--once")
    assert cli.outcomes()["wrong-match"] == len(cli.json("incidents")) == 1


@pytest.mark.parametrize("then", [None, "threshold: 0.999", ""])
def test_page_of_the_old_version_outlasts_an_interrupted_switch(cli, then):
    cli.feed(*HISTORY)
    config = parse_config({"threshold": 0.99})
    with closing(Consumer(Store(cli.store), config, EmbeddedFeed())) as consumer:
        consumer.step()
        cli.ingest(label("c1", "INV-2"))
        consumer.step()
    cli("consume", "--once", *([] if then is None else ["--config", cli.config(then)]))
    assert sorted(incident["case"] for incident in cli.json("incidents")) == ["c0", "c1"]
