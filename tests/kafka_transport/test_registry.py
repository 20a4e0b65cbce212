"""Confluent's wire format, with a real broker and registry, and confluent-kafka's serializers."""

import base64
import io
import json
import logging
import subprocess
import uuid
from contextlib import closing
from urllib.error import HTTPError

import fastavro
import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka import KafkaProducer

from streamgrade import Recorder
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import HEADER_BYTES, published_schema
from streamgrade.events.erasing import cases_named_in
from streamgrade.events.models import CaseLabelled, TrialRecorded
from streamgrade.store.directory import Store
from streamgrade.stream.kafka import registry as client
from streamgrade.stream.kafka.copying import copy_partition, partition_ends
from streamgrade.stream.kafka.settings import KafkaSettings, load_settings
from streamgrade.stream.kafka.target import Target
from support.kafka_tools import create_topic, message_of, publish, values_in
from support.messages import own_schema_with
from support.processes import fetch
from support.records import case, expect, label, match, trace
from support.registry import Gateway
from support.services import free_port, require

URL = "STREAMGRADE_KAFKA_SCHEMA_REGISTRY_URL"
SECRET = "0-very-secret-password"
TRIAL, LABEL = published_schema(TrialRecorded), published_schema(CaseLabelled)
NEWER_TRIAL = own_schema_with(TrialRecorded, add=[{"name": "n", "type": "long", "default": 7}])


@pytest.fixture
def gateway(apicurio, monkeypatch):
    with Gateway(apicurio) as running:
        monkeypatch.setenv(URL, running.url)
        yield running


@pytest.fixture
def topic(kafka):
    create_topic(kafka, retention_ms=-1, max_message_bytes=10_000_000)
    return kafka


def trial(case_id):
    fields = {"id": "t", "case_id": case_id, "at": now_micros()}
    return fields | {"calls": [{"name": "search_invoices"}], "final": json.dumps(match())}


def truth(case_id, invoice="INV-1"):
    fields = {"id": "l", "case_id": case_id, "at": now_micros()}
    return fields | {"expected": json.dumps(expect(invoice))}


def produce(topic, url, schema, fields, **settings):
    """Publish what confluent-kafka's serializer makes."""
    settings = {"subject.name.strategy": confluent.topic_record_subject_name_strategy} | settings
    context = SerializationContext(topic[3], MessageField.VALUE, headers := [])
    with confluent.SchemaRegistryClient({"url": url}) as registry:
        value = AvroSerializer(registry, schema, conf=settings)(fields, context)
    with closing(KafkaProducer(bootstrap_servers=topic[1])) as producer:
        producer.send(topic[3], value, fields["case_id"].encode(), headers).get(30)
    return value


def by_hand(schema_id, schema, fields):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, fields)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()


def register(url, schema, *references):
    subject = uuid.uuid4().hex
    with confluent.SchemaRegistryClient({"url": url}) as registry:
        return subject, registry.register_schema(
            subject, confluent.Schema(schema, "AVRO", [*references])
        )


def test_confluents_deserializer_reads_what_each_writer_publishes(
    cli, topic, apicurio, monkeypatch, start_server
):
    monkeypatch.setenv(URL, apicurio.url)
    cli.ingest(case(), label(invoice="INV-2"), options=topic)
    with Recorder("agent", kafka=topic[1], topic=topic[3]) as recorder, recorder.trial("c") as t:
        t.final = match()
    start_server(*topic).post(trace("posted", trialId="1"))
    cli("consume", "--once", *topic)
    cli("ack", "--all", "--note", "Rückgängig")

    with confluent.SchemaRegistryClient({"url": apicurio.url}) as registry:
        strategy = {"subject.name.strategy": confluent.topic_record_subject_name_strategy}
        read = AvroDeserializer(registry, conf=strategy)
        context = SerializationContext(topic[3], MessageField.VALUE)
        opened, labelled, recorded, posted, acked = (read(v, context) for v in values_in(topic))
        subjects = {s for s in registry.get_subjects() if s.startswith(topic[3])}
    assert (opened["case_id"], posted["case_id"], acked["note"]) == ("c", "posted", "Rückgängig")
    assert json.loads(labelled["expected"]) == expect("INV-2")
    assert json.loads(recorded["final"]) == match()
    assert 0 < now_micros() / 1e6 - recorded["at"].timestamp() < 600
    kinds = ("CaseOpened", "CaseLabelled", "TrialRecorded", "IncidentAcknowledged")
    assert subjects == {f"{topic[3]}-streamgrade.{kind}" for kind in kinds}
    assert cli.outcomes() == {"wrong-match-auto": 1, "pending": 1}

    cli("init")
    agent = ("--agent", "streamgrade.harness.examples.eager:agent")
    cli("run", *agent, "--run", "offline", "--subset", "smoke", "--trials", 1)
    assert {value[0] for value in values_in(topic)[5:]} == {0}


def test_confluents_serializer_is_read_and_only_the_copying_needs_the_registry(cli, topic, gateway):
    in_header = {"schema.id.serializer": confluent.header_schema_id_serializer}
    assert produce(topic, gateway.url, TRIAL, trial("prefix"))[0] == 0
    assert produce(topic, gateway.url, TRIAL, trial("header"), **in_header)[:2] == b"\x02t"
    produce(topic, gateway.url, NEWER_TRIAL, trial("newer"))
    produce(topic, gateway.url, LABEL, truth("newer", "INV-2"))
    publish(topic, [message_of(label("prefix")), message_of(label("header"))])
    cli("consume", "--once", *topic)

    # As a worker of a Dask replay does.
    target = Target(topic[1], topic[3])
    copy_partition(
        target, 0, partition_ends(target)[0], Store.open_for_writing(cli.folder / "dask")
    )

    gateway.fault, gateway.requests = (500, {}), []
    expected = {"correct-match": 2, "wrong-match-auto": 1}
    cli("export", "--events", "backup")
    cli("ingest", "backup/partition-0.avro", "--store", "restored")
    for store in (cli.store, "restored", "dask"):
        assert cli.outcomes("replay", "--store", store) == expected
    cli("consume", "--once", "--config", cli.config("threshold: 0.5"))
    assert (cli.outcomes(), cli.json("dead-letters"), gateway.requests) == (expected, [], [])

    gateway.fault, other = None, [*topic[:3], f"{topic[3]}-copy"]
    cli("ingest", "backup/partition-0.avro", "--store", "copy", *other)
    cli("consume", "--once", "--store", "copy", *other)
    assert cli.outcomes("report", "--store", "copy") == expected


def test_union_of_referenced_schemas_under_one_subject_is_read(cli, topic, gateway):
    references = [
        confluent.SchemaReference(f"streamgrade.{name}", register(gateway.url, text)[0], 1)
        for name, text in (("CaseLabelled", LABEL), ("TrialRecorded", TRIAL))
    ]
    _, union = register(gateway.url, json.dumps([r.name for r in references]), *references)
    whole = [json.loads(LABEL), json.loads(TRIAL)]
    values = [by_hand(union, whole, fields) for fields in (trial("c"), truth("c"))]
    publish(topic, [("c", value) for value in (*values, values[0][:5] + b"\x04")])
    cli("consume", "--once", *topic)
    assert cli.outcomes() == {"correct-match": 1}
    assert ["none of the records" in each["reason"] for each in cli.json("dead-letters")] == [True]


def test_outage_pauses_the_consumer_visibly_and_makes_no_dead_letter(
    cli, topic, apicurio, gateway, start_consumer
):
    publish(topic, [message_of(trace("before"))])
    consumer = start_consumer(*topic)
    assert consumer.metrics_when(lambda m: m.sum("trials") == 1).sum("registry_up") == 1

    gateway.fault = (503, {})
    produce(topic, apicurio.url, TRIAL, trial("during"))
    publish(topic, [message_of(label("during"))])
    paused = consumer.metrics_when(lambda m: m.sum("lag_events") == 2 and not m.sum("registry_up"))
    assert [paused.sum(name) for name in ("trials", "broker_up", "dead_letters")] == [1, 1, 0]
    with pytest.raises(HTTPError) as unhealthy:
        fetch(f"{consumer.url}/healthz")
    assert b"schema registry" in unhealthy.value.read()
    assert "HTTP 503" in cli("ingest", cli.write([trace("refused")]), status=2).err

    gateway.fault = None
    after = consumer.metrics_when(lambda m: m.sum("trials", outcome="correct-match") == 1)
    assert [after.sum(name) for name in ("trials", "registry_up", "dead_letters")] == [2, 1, 0]
    assert fetch(f"{consumer.url}/healthz") == "ok\n"
    assert (consumer.output.count("Paused"), consumer.output.count("answers again")) == (1, 1)


def test_consume_once_gives_up_on_an_outage_and_the_next_loses_nothing(
    cli, topic, gateway, monkeypatch
):
    produce(topic, gateway.url, TRIAL, trial("c"))
    gateway.fault = (403, {})
    with monkeypatch.context() as patch:
        patch.setattr("streamgrade.cli.consume._ONCE_PATIENCE_SECONDS", 0)
        patch.setattr("streamgrade.stream.kafka.feed.KafkaFeed._broker_outage", lambda _: None)
        assert "login is refused" in cli("consume", "--once", *topic, status=2).err
    gateway.fault = None
    cli("consume", "--once")
    assert (cli.outcomes(), cli.json("dead-letters")) == ({"pending": 1}, [])


def registry_at(url):
    return client.Registry(KafkaSettings(schema_registry_url=url))


@pytest.mark.parametrize(
    "fault",
    ["hang", *((status, {}) for status in (200, 302, 401, 403, 404, 429, 500)), (200, "<html>")],
)
def test_no_failure_is_taken_for_a_missing_schema(gateway, monkeypatch, fault):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.2)
    gateway.fault = fault
    with pytest.raises(client.RegistryDownError):
        registry_at(gateway.url).schema("schemas/ids/999999")


def test_wrong_address_is_an_outage_unless_the_next_one_answers(apicurio):
    for wrong in (apicurio.origin, f"http://127.0.0.1:{free_port()}"):
        with pytest.raises(client.RegistryDownError):
            registry_at(wrong).schema("schemas/ids/999999")
        assert registry_at(f"{wrong}, {apicurio.url}/").schema("schemas/ids/999999") is None


def test_refused_schema_is_named_with_its_subject(gateway):
    gateway.fault = (409, {"error_code": 409, "message": "incompatible"})
    with pytest.raises(StreamgradeError, match=r"refused the schema for subjects/s .*incompatible"):
        registry_at(gateway.url).id_of("s", TRIAL)


def test_stray_bytes_are_dead_letters_and_hold_nothing_up(cli, topic, apicurio, monkeypatch):
    monkeypatch.setenv(URL, apicurio.url)
    other = '{"type": "record", "name": "Order", "fields": []}'
    ids = [register(apicurio.url, text)[1] for text in ('"string"', other)]
    strays = {
        b"\0\0": "not Avro single-object",
        b"\0\xff\xff\xff\xffx": "has no schema 4294967295",
        b"\1" + bytes(20): "has no schema 00000000-0000",
        b"\0" + ids[0].to_bytes(4) + b"x": "no Avro record",
        b"\0" + ids[1].to_bytes(4) + b"x": "Order is no event",
    }
    publish(topic, [*(("c", stray) for stray in strays), message_of(trace())])
    cli("consume", "--once", *topic)
    reasons = [letter["reason"] for letter in cli.json("dead-letters")]
    assert [sum(said in reason for reason in reasons) for said in strays.values()] == [1] * 5
    assert cli.outcomes() == {"pending": 1}
    assert "Sent 0 dead letters" in cli("dead-letters", "--retry").err


@pytest.mark.parametrize("said", ["has no schema", "Set schema_registry_url"])
def test_schema_that_was_not_found_is_a_dead_letter_that_a_retry_recovers(
    cli, topic, gateway, monkeypatch, said
):
    in_header = {"schema.id.serializer": confluent.header_schema_id_serializer}
    produce(topic, gateway.url, NEWER_TRIAL, trial("c"))
    produce(topic, gateway.url, LABEL, truth("c"), **in_header)
    gateway.fault = (404, {"error_code": 40403, "message": "Schema not found"})
    if "Set" in said:
        monkeypatch.delenv(URL)
    other = ("--store", "other")
    cli("consume", "--once", *topic)
    cli("consume", "--once", *topic, *other, "--group", f"other-{topic[3]}")
    assert [said in letter["reason"] for letter in cli.json("dead-letters")] == [True, True]

    gateway.fault = None
    monkeypatch.setenv(URL, gateway.url)
    assert "Sent 2 dead letters" in cli("dead-letters", "--retry").err
    for store in ((), other):
        cli("consume", "--once", *store)
        assert cli.outcomes("report", *store) == {"correct-match": 1}
        assert cli.json("dead-letters", *store) == []


@pytest.mark.parametrize("prefix", [bytes(5), b"\1" + bytes(16)], ids=["id", "guid"])
@pytest.mark.parametrize("union_branch", [b"", b"\2"], ids=["record", "union"])
def test_erasure_finds_the_case_of_a_letter_whose_schema_is_unknown(prefix, union_branch):
    body = message_of(trace("payment-1"))[1][HEADER_BYTES:]
    assert "payment-1" in cases_named_in(prefix + union_branch + body)


def test_settings_choose_the_subjects_and_what_is_written(cli, topic, gateway):
    for setting in ("subject_strategy: record", "wire_format: single-object"):
        cli.ingest(trace(), options=[*topic, "--kafka-config", cli.config(setting)])
    assert [value[0] for value in values_in(topic)] == [0, 0xC3]
    assert gateway.requests[0] == "POST /subjects/streamgrade.TrialRecorded"


@pytest.mark.parametrize(
    ("login", "authorization"),
    [
        (f"token: {SECRET}", f"Bearer {SECRET}"),
        (
            f"username: agent\nschema_registry_password: {SECRET}",
            f"Basic {base64.b64encode(f'agent:{SECRET}'.encode()).decode()}",
        ),
    ],
    ids=["token", "password"],
)
def test_login_over_mutual_tls_is_neither_printed_nor_stored(
    cli, topic, apicurio, caplog, login, authorization
):
    pem = cli.folder / "both.pem"
    subprocess.run(
        [
            require("openssl", "install OpenSSL (apt-get install openssl)"),
            *("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test registry"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem),
        ],
        check=True,
        capture_output=True,
    )
    with Gateway(apicurio, authorization, pem) as secured, caplog.at_level(logging.DEBUG):

        def run(*command, keys, status=0):
            keys = (f"url: {secured.url}", f"certfile: {pem}", *keys)
            config = cli.config("".join(f"schema_registry_{key}\n" for key in keys))
            result = cli(*command, *topic, "--kafka-config", config, status=status)
            assert SECRET not in result.out + result.err
            return result.err

        ingest, trust = ("ingest", cli.write([trace()])), f"cafile: {pem}"
        assert "CERTIFICATE_VERIFY_FAILED" in run(*ingest, keys=[login], status=2)
        assert "login is refused" in run(*ingest, keys=[f"{login}x", trust], status=2)
        run(*ingest, keys=[login, trust])
        run("consume", "--once", keys=[login, trust])
    assert cli.outcomes() == {"pending": 1}
    stored = b"".join(path.read_bytes() for path in cli.store.rglob("*") if path.is_file())
    for secret in (SECRET, authorization.split()[1]):
        assert secret not in caplog.text
        assert secret.encode() not in stored


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (f"schema_registry_url: https://agent:{SECRET}@127.0.0.1", "A login goes in"),
        ("schema_registry_url: 127.0.0.1:8081", "expected https://"),
        ("wire_format: confluent", "need schema_registry_url"),
        (f"schema_registry_token: {SECRET}", "need schema_registry_url"),
        (f"{{url}}schema_registry_password: {SECRET}", "needs schema_registry_username"),
        (f'{{url}}schema_registry_token: "{SECRET}\\nx"', "one word"),
        (f"{{url}}schema_registry_cafile: {__file__}", "is not https"),
    ],
)
def test_unfit_settings_are_refused_without_being_quoted(cli, settings, said):
    config = cli.config(settings.replace("{url}", "schema_registry_url: http://127.0.0.1\n"))
    with pytest.raises(StreamgradeError, match=said) as refusal:
        load_settings(config)
    assert SECRET not in str(refusal.value)
