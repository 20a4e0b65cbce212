"""Several consumers, killed consumers, and a broker that goes away."""

import logging
import os
import threading

import pytest

from streamgrade import Recorder
from streamgrade.store.directory import Store
from support.processes import wait_until
from support.records import expect, label, match, trace
from support.services import Broker, free_port

QUICK_FAILOVER = os.environ | {"STREAMGRADE_KAFKA_SESSION_TIMEOUT_MS": "4000"}
TRAFFIC = [r for n in range(60) for r in (trace(f"c{n}"), label(f"c{n}", f"INV-{1 + n % 2}"))]


def settled(consumers, trials):
    """Wait until each consumer serves a share, and together all, and return their metrics."""

    def scrape():
        scrapes = [consumer.metrics() for consumer in consumers]
        served = [m.by("partition", "partition_served") for m in scrapes]
        is_shared = all(served) and sorted(p for s in served for p in s) == list("012345")
        return is_shared and sum(m.sum("trials") for m in scrapes) >= trials and scrapes

    return wait_until(scrape, 120)


def summed(scrapes, name):
    outcomes = {outcome for m in scrapes for outcome in m.by("outcome", name)}
    return {outcome: sum(m.sum(name, outcome=outcome) for m in scrapes) for outcome in outcomes}


@pytest.mark.parametrize("second_store", [".streamgrade", "other-machine"])
def test_every_trial_counts_once_as_consumers_join_and_leave(
    cli, kafka, start_consumer, second_store
):
    expected = {"correct-match": 30, "wrong-match-auto": 30}
    cli.ingest(*TRAFFIC, options=kafka)
    first = start_consumer(*kafka)
    first.metrics_when(lambda m: m.sum("trials") == 60)
    cli("ack", "--all")
    first.metrics_when(lambda m: m.sum("open_incidents") == 0)

    second = start_consumer(*kafka, "--store", second_store)
    scrapes = settled([first, second], 60)
    assert summed(scrapes, "trials") == expected
    assert summed(scrapes, "open_incidents") == {}

    assert first.stop() == 0
    assert summed(settled([second], 60), "trials") == expected
    assert cli.outcomes("report", "--store", second_store) == expected


def test_report_over_some_partitions_says_so(cli, kafka, start_consumer):
    cli.ingest(*TRAFFIC, options=kafka)
    first = start_consumer(*kafka, "--store", "first")
    settled([first], 60)
    assert cli.json("report", "--store", "first")["missing_partitions"] == []
    settled([first, start_consumer(*kafka, "--store", "second")], 60)

    # The first still has files for all six, but three of them no longer follow the topic.
    reports = [cli.json("report", "--store", store) for store in ("first", "second")]
    assert sorted(p for report in reports for p in report["missing_partitions"]) == list(range(6))
    assert all("only 3 of the topic's 6 partitions" in r["warnings"][0] for r in reports)
    assert "only 3 of" in cli("incidents", "--store", "first").err


def test_counts_equal_a_clean_replay_after_a_sigkill_and_a_broker_restart(
    cli, tmp_path, start_consumer
):
    with Broker(tmp_path / "broker") as broker:
        kafka = ["--kafka", broker.address]
        consumers = [start_consumer(*kafka, "--store", s, env=QUICK_FAILOVER) for s in "ab"]
        recorder = Recorder("agent", kafka=broker.address)
        stop, recorded = threading.Event(), []

        def load():
            while not stop.wait(0.005):
                case_id = f"c{len(recorded)}"
                with recorder.trial(case_id) as t:
                    t.final = match()
                recorder.label(case_id, expect("INV-2" if len(recorded) % 10 == 0 else "INV-1"))
                recorded.append(case_id)

        loader = threading.Thread(target=load)
        loader.start()
        try:
            settled(consumers, 200)
            consumers[0].kill()
            broker.kill()
            # For all that it knows, it alone is cut off, and another has its partitions by now.
            down = consumers[1].metrics_when(lambda m: m.sum("broker_up") == m.sum("trials") == 0)
            assert down.sum("open_incidents") > 0
            assert down.sum("partition_served") == 0
            assert not recorder.flush(0.5)
            assert list((tmp_path / "agent").glob("spool-*/*.jsonl"))
            broker.start()
            settled(consumers[1:], len(recorded))
        finally:
            stop.set()
            loader.join()
        assert recorder.close(120)

        wrong = len(recorded[::10])
        expected = {"correct-match": len(recorded) - wrong, "wrong-match-auto": wrong}
        consumers[1].metrics_when(lambda m: m.by("outcome", "trials") == expected)
        assert consumers[1].stop() == 0
        cli("consume", "--once", *kafka, "--store", "clean", "--group", "clean")
        assert cli.outcomes("replay", "--store", "clean") == expected
        assert cli.outcomes("report", "--store", "b") == expected
        assert cli.json("report", "--store", "b")["warnings"] == []


def test_recorder_without_a_broker_keeps_its_records_for_the_next_and_leaks_no_thread(
    cli, kafka, caplog
):
    threads = threading.active_count()
    stranded = Recorder("agent", kafka=f"127.0.0.1:{free_port()}", topic=kafka[3])
    with caplog.at_level(logging.ERROR, "streamgrade.recorder"):
        with stranded.trial("early") as t:
            t.final = match()
        wait_until(lambda: "Can't reach Kafka" in caplog.text)

    with Recorder("agent", kafka=kafka[1], topic=kafka[3]) as later, later.trial("late") as t:
        t.final = match()
    assert stranded.close(60)
    cli("consume", "--once", *kafka)
    assert cli.json("report")["trials"] == 2
    wait_until(lambda: threading.active_count() <= threads, 20)


def test_store_takes_no_local_write_while_its_consumer_waits_for_the_broker(cli, start_consumer):
    start_consumer("--kafka", f"127.0.0.1:{free_port()}").metrics()
    assert "Can't reach Kafka" in cli("ingest", cli.write([trace()]), status=2).err


def test_writers_on_a_fed_store_use_its_topic_and_no_other(cli, kafka):
    cli("consume", "--once", *kafka)
    with Recorder(cli.store, kafka=kafka[1]) as recorder, recorder.trial("c"):
        pass
    cli("consume", "--once")
    assert cli.json("report")["trials"] == 1
    assert "fed from the topic" in cli("ingest", "-", "--topic", "misspelt", status=2).err


def test_partition_held_by_a_frozen_consumer_does_not_stop_the_others(cli, kafka, start_consumer):
    cli.ingest(*TRAFFIC, options=kafka)
    lock = Store.open_for_writing(cli.store).consumer_lock(2)
    assert lock.acquire()
    consumer = start_consumer(*kafka)
    consumer.metrics_when(lambda m: sorted(m.by("partition", "partition_served")) == list("01345"))
    lock.release()
    settled([consumer], 60)
