"""The topic's settings, and the accidents that must never pass silently."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from streamgrade.events.models import TrialRecorded
from streamgrade.stream.kafka.membership import records_in_a_batch
from streamgrade.stream.kafka.topic import partition_of
from support.kafka_tools import admin_of, create_topic, message_of, publish
from support.messages import foreign_message, own_schema_with
from support.processes import wait_until
from support.records import label, trace

KEEPS_ALL = {"retention_ms": -1, "max_message_bytes": 10_000_000}


def delete_topic(kafka):
    with admin_of(kafka) as admin:
        admin.delete_topics([kafka[3]])
        wait_until(lambda: kafka[3] not in admin.list_topics())


def test_topic_is_created_to_keep_everything(cli, kafka):
    assert "Published 1 to" in cli.ingest(trace(), options=kafka).out
    with admin_of(kafka) as admin:
        config = admin.describe_configs([ConfigResource("topic", kafka[3])])["topic"][kafka[3]]
    assert config["retention.ms"]["value"] == config["retention.bytes"]["value"] == "-1"
    assert int(config["max.message.bytes"]["value"]) > 8 * 2**20
    assert not cli.store.exists()


def test_topic_that_would_lose_history_is_named_at_start(cli, kafka):
    create_topic(kafka)
    said = cli("consume", "--once", *kafka).err
    assert f"{kafka[3]} will lose history (retention.ms=604800000)" in said
    assert "refuses large traces" in said


def test_compacted_topic_is_refused_by_writers_and_consumers(cli, kafka):
    create_topic(kafka, cleanup_policy="compact")
    assert "compacted" in cli("consume", "--once", *kafka, status=2).err
    assert "compacted" in cli("ingest", cli.write([trace()]), *kafka, status=2).err


def test_record_too_large_for_an_existing_topic_is_refused_before_any_is_published(cli, kafka):
    create_topic(kafka)
    file = cli.write([trace("small"), trace("large", note="x" * 2_000_000)])
    assert f"{file}:2: the record is larger" in cli("ingest", file, *kafka, status=2).err
    cli("consume", "--once", *kafka)
    assert cli.json("report")["trials"] == 0


def test_recreated_topic_stops_the_consumer_until_the_loss_is_accepted(cli, kafka):
    create_topic(kafka, **KEEPS_ALL)
    cli.ingest(trace("old"), options=kafka)
    cli("consume", "--once", *kafka)
    delete_topic(kafka)
    create_topic(kafka, **KEEPS_ALL)
    cli.ingest(trace("new1"), trace("new2"), trace("new3"))
    assert "deleted and recreated" in cli("consume", "--once", status=2).err

    cli("consume", "--once", "--accept-data-loss")
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (4, 1)


def test_topic_recreated_under_a_running_consumer_stops_it(cli, kafka, start_consumer):
    cli.ingest(trace(), options=kafka)
    consumer = start_consumer(*kafka)
    consumer.metrics_when(lambda m: m.sum("trials") == 1)
    delete_topic(kafka)
    create_topic(kafka, 6, **KEEPS_ALL)
    assert consumer.process.wait(60) == 2
    assert "was deleted" in consumer.output
    assert "Traceback" not in consumer.output


def test_offsets_lost_to_retention_stop_the_consumer_until_the_loss_is_accepted(cli, kafka):
    create_topic(kafka, **KEEPS_ALL)
    cli.ingest(trace("a"), options=kafka)
    cli("consume", "--once", *kafka)
    cli.ingest(trace("b"), trace("c"), trace("d"))
    with admin_of(kafka) as admin:
        admin.delete_records({TopicPartition(kafka[3], 0): 3})
    assert "offsets 1 to 2 of partition 0" in cli("consume", "--once", status=2).err
    assert "offsets 0 to 2" in cli("consume", "--once", *kafka, "--store", "new", status=2).err

    cli("consume", "--once", "--accept-data-loss")
    assert cli.json("report")["trials"] == 2
    assert "offsets 1 to 2" in cli.json("dead-letters")[0]["reason"]


def test_added_partitions_stop_a_running_consumer_and_the_next(cli, kafka, start_consumer):
    cli.ingest(trace(), options=kafka)
    consumer = start_consumer(*kafka)
    consumer.metrics_when(lambda m: m.sum("trials") == 1)
    with admin_of(kafka) as admin:
        admin.create_partitions({kafka[3]: 8})
    assert consumer.process.wait(60) == 2
    assert "had 6 partitions and now has 8" in consumer.output
    assert "had 6 partitions" in cli("consume", "--once", status=2).err


def test_case_in_the_wrong_partition_is_a_dead_letter_that_a_retry_sends_home(cli, kafka):
    cli.ingest(trace(), options=kafka)
    publish(kafka, [message_of(label())], partition=(partition_of("c", 6) + 1) % 6)
    cli("consume", "--once", *kafka)
    assert cli.outcomes() == {"pending": 1}
    assert "murmur2_random" in cli.json("dead-letters")[0]["reason"]

    cli("dead-letters", "--retry")
    cli("consume", "--once")
    cli("consume", "--once", *kafka, "--store", "rebuilt")
    for store in (cli.store, "rebuilt"):
        assert cli.outcomes("report", "--store", store) == {"correct-match": 1}
        assert cli.json("dead-letters", "--store", store) == []


def test_recovered_letter_stays_one_in_a_store_that_still_cannot_read_it(cli, kafka):
    newer = own_schema_with(TrialRecorded, add=[{"name": "n", "type": "long"}])
    cli("consume", "--once", *kafka)
    publish(kafka, [("c", foreign_message(newer, n=1))])
    cli("consume", "--once")
    cli.write(newer, ".streamgrade/schemas/newer.avsc")
    assert "Sent 1 dead letter" in cli("dead-letters", "--retry").err
    cli("consume", "--once", *kafka, "--store", "rebuilt")
    assert "unknown schema" in cli.json("dead-letters", "--store", "rebuilt")[0]["reason"]


def test_new_store_reads_what_an_earlier_release_published(cli, kafka, monkeypatch):
    earlier = own_schema_with(TrialRecorded, remove={"model"})
    (cli.folder / "schemas/released").mkdir(parents=True)
    cli.write(earlier, "schemas/released/trial_recorded.avsc")
    monkeypatch.setattr("streamgrade.stream.kafka.copying.files", lambda _: cli.folder)
    create_topic(kafka, **KEEPS_ALL)
    publish(kafka, [("c", foreign_message(earlier))])
    cli("consume", "--once", *kafka)
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (1, 0)


def test_aborted_transaction_is_not_graded_and_its_marker_does_not_stall_once(cli, kafka):
    create_topic(kafka, **KEEPS_ALL)
    with closing(KafkaProducer(bootstrap_servers=kafka[1], transactional_id=kafka[3])) as producer:
        producer.init_transactions()
        for case_id, end in (
            ("committed", producer.commit_transaction),
            ("aborted", producer.abort_transaction),
        ):
            producer.begin_transaction()
            producer.send(kafka[3], message_of(trace(case_id))[1], case_id.encode()).get(30)
            end()
    cli("consume", "--once", *kafka)
    report = cli.json("report")
    assert [pattern["case"] for pattern in report["case_patterns"]] == ["committed"]
    assert report["warnings"] == []


def test_other_producers_may_compress_and_send_empty_values(cli, kafka):
    cli.ingest(trace("first"), options=kafka)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        publish(kafka, [message_of(trace(codec, note="x" * 999))], compression_type=codec)
    publish(kafka, [("tombstone", None)])
    cli("consume", "--once", *kafka)
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (5, 1)


def test_backlog_with_a_stray_case_and_bad_bytes_is_graded_like_a_trickle(cli, kafka):
    cli.ingest(label(), options=kafka)
    home = partition_of("c", 6)
    stray = next(case for case in "abdefg" if partition_of(case, 6) != home)
    backlog = [message_of(trace(trialId=str(number))) for number in range(3500)]
    backlog[700:700] = [message_of(trace(stray)), ("c", backlog[0][1][:-3]), backlog[0]]
    with closing(KafkaProducer(bootstrap_servers=kafka[1], batch_size=2**19)) as producer:
        for case, message in backlog:
            producer.send(kafka[3], message, case.encode(), partition=home)
        producer.flush()
    cli("consume", "--once", *kafka)
    report = cli.json("report")
    assert (report["trials"], report["outcomes"]["correct-match"]) == (3500, 3500)
    assert report["dead_letters"] == 2


@pytest.mark.parametrize(("size", "records"), [(-1, 20_000), (2**14, 1024), (2**25, 1)])
def test_poll_of_large_records_takes_fewer(size, records):
    assert records_in_a_batch([SimpleNamespace(serialized_value_size=size)] * 3) == records


def test_store_serves_one_source(cli, kafka):
    cli.feed(trace())
    assert "did not come through Kafka" in cli("consume", "--once", *kafka, status=2).err
    cli("consume", "--once", *kafka, "--store", "fed")
    said = cli("consume", "--once", "--topic", "other", "--store", "fed", status=2).err
    assert f"fed from the topic {kafka[3]}" in said


@pytest.mark.parametrize(
    ("key", "java_hash"),
    # From the Java client's own tests of murmur2.
    [("21", -973932308), ("foobar", -790332482), ("abc", 479470107)],
)
def test_cases_go_where_the_java_client_sends_them(key, java_hash):
    assert partition_of(key, 1009) == (java_hash & 0x7FFFFFFF) % 1009
