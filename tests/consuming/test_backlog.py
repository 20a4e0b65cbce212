"""A backlog is checked and stored in blocks. It must fare as it would one event at a time."""

import random
from contextlib import closing

import pytest

from streamgrade.clock import now_micros
from streamgrade.events import codec
from streamgrade.events.blocks import decode_block
from streamgrade.events.framing import well_formed
from streamgrade.events.models import (
    CaseLabelled,
    CaseOpened,
    RetentionSet,
    TrialRecorded,
)
from streamgrade.events.problems import BadEventError
from streamgrade.replay.judged.texts import events_in
from streamgrade.store.directory import Store
from streamgrade.store.log_records import Message
from streamgrade.stream.kafka.placing import misplaced, partitions_of
from streamgrade.stream.kafka.topic import partition_of
from support.messages import append_raw, foreign_message, own_schema_with

HEAD = {"id": "é1", "case_id": "c", "at": 10**15}
CALL = {"name": "n", "args": "[]" * 40, "rejected_by_policy": "", "extra": ""}
SAMPLES = [
    TrialRecorded(**HEAD, calls=[CALL] * 2, final="{}", threshold=0.9, auto_applied=True),
    TrialRecorded(**HEAD, calls=[], final="", latency_ms=3.0, mode="live"),
    CaseOpened(**HEAD, category="fx", payment="null"),
    CaseLabelled(**HEAD, expected="null"),
]


def message(event, **changes):
    return codec.encode(event.model_copy(update=changes)).message


def trials(count):
    return [message(SAMPLES[0], case_id=f"c{number}") for number in range(count)]


def is_well_formed(model, messages):
    return well_formed(codec.own_schema(model).canonical, messages, codec.HEADER_BYTES)


def mangled(whole, rng):
    at = rng.randrange(codec.HEADER_BYTES, len(whole))
    new = rng.choice([b"", b"\0", b"\1", b"\2", b"\4", b"\x80", b"\xff" * 9, rng.randbytes(1)])
    return whole[:at] + new + whole[at + rng.choice([0, 1, 1, 1, 1, 2, 999]) :]


@pytest.mark.parametrize("event", SAMPLES)
def test_block_takes_a_mangled_message_only_as_fastavro_and_the_model_do(event, capfd):
    rng, model, verdicts = random.Random(1), type(event), set()
    messages = [mangled(message(event), rng) for _ in range(400)]
    for each, is_safe in zip(messages, is_well_formed(model, messages), strict=True):
        if is_safe:
            try:
                expected = [vars(codec.Decoder().decode(each))]
            except BadEventError:
                expected = None
            assert decode_block(model, [each], is_new=True) == expected
            verdicts.add(expected is None)
    assert verdicts == {True, False}
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("model", [CaseOpened, TrialRecorded, CaseLabelled])
def test_models_have_no_rule_that_a_column_check_would_miss(model):
    decorators = model.__pydantic_decorators__
    assert not decorators.field_validators | decorators.model_validators
    assert model.model_config.keys() <= {
        *("strict", "alias_generator", "validate_by_name", "validate_by_alias", "defer_build")
    }


def test_long_traces_are_stepped_through_only_in_company():
    long = message(SAMPLES[0], calls=[CALL] * 100)
    assert is_well_formed(TrialRecorded, [long] * 50) == [True] * 50
    assert is_well_formed(TrialRecorded, [long, *trials(2)]) == [False, True, True]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (message(SAMPLES[0], mode="test"), "mode is"),
        (message(SAMPLES[0], threshold=float("nan")), "threshold is"),
        (message(SAMPLES[0], run="a\nb"), "run is"),
        (message(SAMPLES[0], at=5), "before 1971"),
        (message(SAMPLES[3], expected="{"), "not JSON"),
        (message(SAMPLES[0]).replace("é".encode(), b"\xed\xa0"), "do not fit"),
        (message(SAMPLES[1])[:-2] + b"\4\0", "do not fit"),
        (message(SAMPLES[0]) + b"\0", "bytes follow"),
    ],
    ids=range(8),
)
def test_bad_event_in_a_backlog_is_the_only_dead_letter(tmp_path, bad, reason):
    good = trials(1200)
    assert append_raw(tmp_path, *good[:600], bad, *good[600:]).new == 1200
    with closing(Store.open_for_writing(tmp_path).open_log()) as log:
        ((_, letter),) = log.dead_letters()
        assert (letter.message, reason in letter.reason) == (bad, True)
        assert [stored.message for stored in log.read(0, 1200)] == good


def test_backlog_is_decoded_without_fastavro(monkeypatch):
    expected = [vars(event) for event in SAMPLES] * 300
    monkeypatch.delattr(codec, "schemaless_reader")
    events = codec.Decoder().decode_each([message(event) for event in SAMPLES] * 300)
    assert list(map(vars, events)) == expected


@pytest.mark.parametrize("change", ["none", "resend", "by itself", "by another"])
def test_what_was_just_appended_is_read_as_the_file_has_it(tmp_path, change):
    store, now, messages = Store.open_for_writing(tmp_path), now_micros(), trials(200)
    with closing(store.open_log()) as log, closing(store.open_log()) as other:
        log.append_messages([Message(each, now, now) for each in messages[:3]])
        start = 2 if change == "resend" else 3
        log.append_messages([Message(each, now, now) for each in messages[start:]])
        if writer := {"by itself": log, "by another": other}.get(change):
            writer._db.execute("DELETE FROM events WHERE position = 9")
        batch = log.read(3, 200)
        assert batch == other.read(3, 200)
        assert [e.case_id for e in log.decode_all(batch)] == [s.case_id for s in batch]


def test_cases_are_placed_together_as_they_are_one_by_one():
    rng = random.Random(1)
    cases = ["".join(rng.choices("aZ9-é€\U0001f600", k=n % 70 + 1)) for n in range(500)]
    assert partitions_of(cases, 1009).tolist() == [partition_of(case, 1009) for case in cases]
    assert misplaced(2, 6, [*cases, ""]).keys() == {c for c in cases if partition_of(c, 6) != 2}
    assert misplaced(2, 6, []) == {}


def test_rare_events_of_other_schemas_are_found_in_order(tmp_path):
    schema = own_schema_with(RetentionSet, add=[{"name": "why", "type": "string"}])
    store = Store.open_for_writing(tmp_path)
    (tmp_path / "schemas" / "theirs.avsc").write_text(schema)
    rule = RetentionSet(id="0", case_id="", at=10**15, keep_seconds=0)
    append_raw(
        tmp_path,
        message(rule),
        foreign_message(schema, id="1", case_id="", keep_seconds=1, why=""),
        *trials(1),
        message(rule, id="2"),
        foreign_message(schema, id="3", case_id="", keep_seconds=3, why=""),
    )
    with closing(store.open_log()) as log:
        assert [event.id for event in log.all_of(RetentionSet, 5)] == ["0", "1", "2", "3"]
        assert [event.id for event in log.all_of(RetentionSet, 4, after=1)] == ["1", "2"]
        assert len(list(events_in(log.history(""), log, RetentionSet))) == 4
