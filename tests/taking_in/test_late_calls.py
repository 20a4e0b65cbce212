"""Calls that are reported apart from their trial count as if it had held them."""

import itertools
import json

import pytest

from streamgrade.clock import now_micros
from streamgrade.events.codec import encode
from streamgrade.events.late_calls import with_late_calls
from streamgrade.events.models import Amendment, CallsAdded, TrialRecorded, TrialSuperseded
from streamgrade.events.times import DAY
from streamgrade.intake.records import Defaults, convert
from streamgrade.store.log import Log
from support.messages import append_raw
from support.records import case, label, payment, trace


def late(name="write_off", **fields):
    head = {"id": name, "case_id": "c", "at": now_micros(), "trial_id": "t"}
    return CallsAdded(**head | {"calls": [{"name": name}]} | fields)


def message(sent):
    if isinstance(sent, Amendment):
        return encode(sent).message
    return convert(json.dumps(sent), Defaults(now_micros())).entry.message


def feed(cli, *sent):
    append_raw(cli.store, *map(message, sent))
    cli("consume", "--once")


def incidents(cli):
    return [(incident["trial"], incident["outcome"]) for incident in cli.json("incidents")]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("at_once", [True, False])
def test_forbidden_late_call_counts_once_in_any_order(cli, order, at_once):
    history = [trace(trialId="t"), late(), label(invoice="INV-2")]
    sent = [trace(trialId="other"), *(history[n] for n in order), late()]
    for batch in [sent] if at_once else [[one] for one in sent]:
        feed(cli, *batch)
    expected = {"forbidden": 1, "wrong-match-auto": 1}
    assert cli.outcomes() == cli.outcomes("replay", "--since", "1h") == expected
    assert sorted(incidents(cli)) == [("other", "wrong-match-auto"), ("t", "forbidden")]
    assert cli.json("dead-letters") == []


def test_late_call_is_explained_and_survives_a_backup(cli):
    feed(cli, trace(trialId="t"), late(at=now_micros() - 30 * DAY))
    shown, reason = cli("show", "c").out, '"write_off" is not an allowed tool'
    assert "late calls" in shown
    assert reason in shown
    assert cli.outcomes("replay", "--since", "1h") == {"forbidden": 1}
    cli("export", "--events", "backup")
    (file,) = (cli.folder / "backup").iterdir()
    cli("ingest", file, "--store", "restored")
    assert cli.outcomes("replay", "--store", "restored") == {"forbidden": 1}


def test_flip_names_the_late_call_that_caused_it(cli):
    feed(cli, trace(trialId="t"), label(), late("escalate"))
    replayed = cli("replay", "--config", cli.config("allowed_tools: [get_customer]"), "--json")
    assert '\\"escalate\\" is not an allowed tool' in replayed.out


def test_late_call_outlasts_a_regrade_that_reads_the_trace(cli):
    cli("consume", "--once", "--config", cli.config("policy: {tolerance_minor: 0}"))
    feed(cli, trace(trialId="t"), late())
    feed(cli, case(payment=payment()))
    assert cli.outcomes() == {"forbidden": 1}


def test_late_call_touches_no_trial_of_another_run(cli):
    feed(cli, trace(trialId="t"), label(), late(run="other"), late("escalate"))
    assert cli.outcomes() == cli.outcomes("replay") == {"correct-match": 1}


def test_further_late_call_leaves_an_acknowledged_incident_closed(cli):
    feed(cli, trace(trialId="t"), late())
    cli("ack", "--all")
    feed(cli, late("get_customer"))
    assert incidents(cli) == []


def test_many_late_calls_are_not_each_read_again(cli, monkeypatch):
    loads, load = [], Log.load
    monkeypatch.setattr(Log, "load", lambda *given: loads.append(1) or load(*given))
    names = ["get_customer"] * 100 + ["write_off"] * 100
    feed(cli, trace(trialId="t"), *(late(name, id=str(n)) for n, name in enumerate(names)))
    assert 100 < len(loads) < 200
    assert cli.outcomes() == {"forbidden": 1}


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("at_once", [True, False])
def test_superseded_trial_leaves_every_count_in_any_order(cli, place, at_once):
    sent = [trace(trialId="t", latencyMs=5), late(), trace(trialId="other"), label(invoice="INV-2")]
    sent.insert(place, TrialSuperseded(id="t", case_id="c", at=now_micros(), trial_id="t"))
    for batch in [sent] if at_once else [[one] for one in sent]:
        feed(cli, *batch)
    assert cli.outcomes() == cli.outcomes("replay", "--since", "1h") == {"wrong-match-auto": 1}
    other_tools = cli.config("allowed_tools: [write_off]")
    assert cli.outcomes("replay", "--config", other_tools) == {"wrong-match-auto": 1}
    assert incidents(cli) == [("other", "wrong-match-auto")]
    assert "trial t: superseded" in cli("show", "c").out


def test_view_is_sound_after_its_only_trial_is_superseded(cli):
    feed(
        cli, trace(trialId="t"), TrialSuperseded(id="t", case_id="c", at=now_micros(), trial_id="t")
    )
    cli("verify")
    assert cli.json("report")["trials"] == 0


def test_late_call_that_the_trial_holds_is_not_added_again():
    own = [{"name": "a", "extra": '{"spanId":"1"}'}, {"name": "b"}]
    trial = TrialRecorded(id="t", case_id="c", at=0, calls=own, final="null")
    whole = with_late_calls(trial, [late("c", at=2), late(calls=own, at=1)])
    assert [call["name"] for call in whole.calls] == ["a", "b", "b", "c"]
