"""The contract that the embedded log and Kafka both keep."""

from contextlib import closing

import pytest

from streamgrade import Recorder
from streamgrade.events.codec import encode
from streamgrade.events.models import TrialRecorded
from support.kafka_tools import publish
from support.messages import append_raw, foreign_message, own_schema_with
from support.records import ago, case, expect, label, match, trace


class Embedded:
    options = ()

    def __init__(self, cli):
        self.cli = cli

    def send_raw(self, case_id, message):
        append_raw(self.cli.store, message)

    def recorder(self):
        return Recorder(self.cli.store)

    def ingest(self, *records):
        self.cli.ingest(*records, options=self.options)

    def consume(self):
        self.cli("consume", "--once", *self.options)

    def feed(self, *records):
        self.ingest(*records)
        self.consume()


class ThroughKafka(Embedded):
    def __init__(self, cli, options):
        self.cli, self.options = cli, options

    def send_raw(self, case_id, message):
        publish(self.options, [(case_id, message)])

    def recorder(self):
        return Recorder(self.cli.folder / "agent", kafka=self.options[1], topic=self.options[3])


@pytest.fixture(params=["embedded", "kafka"])
def transport(request, cli):
    if request.param == "embedded":
        return Embedded(cli)
    return ThroughKafka(cli, request.getfixturevalue("kafka"))


def test_labels_regrade_whether_early_late_corrected_or_withdrawn(cli, transport):
    cases = [f"c{n}" for n in range(20)]
    transport.feed(*(label(c, at=ago(hours=9)) for c in cases[:5]), *map(trace, cases))
    assert cli.outcomes() == {"correct-match": 5, "pending": 15}
    transport.feed(*(label(c, "INV-2", at=ago(hours=8)) for c in cases[3:10]))
    assert cli.outcomes() == {"correct-match": 3, "wrong-match-auto": 7, "pending": 10}
    transport.feed(label("c0", expected=None), label("c9", expected=None))
    assert cli.outcomes() == {"correct-match": 2, "wrong-match-auto": 6, "pending": 12}
    assert cli.json("report")["warnings"] == []
    assert cli.outcomes("replay") == cli.outcomes()


def test_resent_trial_counts_once_and_a_changed_one_is_a_dead_letter(cli, transport):
    transport.feed(case(expected=expect()), trace(trialId="t"), trace(), trace())
    transport.feed(case(expected=expect()), trace(trialId="t"), trace(), trace())
    assert cli.json("dead-letters") == []
    transport.feed(trace(trialId="t", final=match("INV-9")))
    assert cli.outcomes() == {"correct-match": 3}
    (letter,) = cli.json("dead-letters")
    assert letter["case"] == "c"
    assert "the first stands" in letter["reason"]
    assert "Sent 0 dead letters" in cli("dead-letters", "--retry").err


def test_undecodable_message_is_kept_and_the_stream_goes_on(cli, transport):
    transport.feed(trace("before"))
    transport.send_raw("c", b"not avro")
    transport.feed(trace("after"))
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (2, 1)
    assert "Dead letters" in report["warnings"][0]
    assert cli.json("dead-letters")[0]["message_base64"] == "bm90IGF2cm8="


def test_event_of_an_unknown_schema_is_graded_once_the_schema_is_added(cli, transport):
    transport.feed(trace("first"))
    newer = own_schema_with(TrialRecorded, add=[{"name": "region", "type": "string"}])
    transport.send_raw("c", foreign_message(newer, region="eu"))
    transport.consume()
    assert "schemas folder" in cli.json("dead-letters")[0]["reason"]

    cli.write(newer, ".streamgrade/schemas/newer.avsc")
    cli("dead-letters", "--retry")
    transport.consume()
    report = cli.json("report")
    assert (report["trials"], report["dead_letters"]) == (2, 0)


def test_acknowledgement_travels_the_same_way_and_closes_the_incident(cli, transport):
    transport.feed(trace("a"), label("a", "INV-2"), trace("b"), label("b", "INV-2"))
    cli("ack", "--case", "a")
    cli("consume", "--once")
    assert [incident["case"] for incident in cli.json("incidents")] == ["b"]


def test_recorder_delivers_a_trial_of_several_megabytes(cli, transport):
    with closing(transport.recorder()) as recorder:
        with recorder.trial("c") as t:
            t.call("search_invoices", {"reference": "x" * 7_000_000})
            t.final = match()
        recorder.label("c", expect())
        assert recorder.flush(60)
    transport.consume()
    assert cli.outcomes() == {"correct-match": 1}
    (trial, _) = cli.json("show", "c")["events"]
    assert len(trial["calls"][0]["args"]["reference"]) == 7_000_000


def test_time_in_milliseconds_is_a_dead_letter_that_says_so(cli, transport):
    transport.feed(trace("first"))
    trial = TrialRecorded(id="t", case_id="c", at=1_780_000_000_000, calls=[], final="null")
    transport.send_raw("c", encode(trial).message)
    transport.consume()
    assert "microseconds" in cli.json("dead-letters")[0]["reason"]
