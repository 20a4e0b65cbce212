import shutil

from support.records import ago, label, match, trace
from support.stores import open_cases

WRONG = "INV-2"


def test_incident_opens_on_a_late_label_and_closes_on_its_correction(cli):
    cli.feed(trace(at=ago(days=30)))
    assert open_cases(cli) == []
    cli.feed(label(invoice=WRONG))
    assert open_cases(cli) == ["c"]
    assert "wrong-match-auto, open incident" in cli("show", "c").out
    cli.feed(label())
    assert open_cases(cli) == []


def test_forbidden_call_needs_no_label_and_no_label_closes_it(cli):
    cli.feed(trace(calls=[{"name": "write_off"}]))
    cli.feed(label())
    assert [incident["outcome"] for incident in cli.json("incidents")] == ["forbidden"]
    assert '"write_off" is not an allowed tool' in cli("show", "c").out


def test_offline_runs_open_none(cli):
    cli.feed(trace(), label(invoice=WRONG), options=["--mode", "offline"])
    assert cli.outcomes() == {"wrong-match-auto": 1}
    assert open_cases(cli) == []


def test_acknowledgement_closes_at_once_and_silences_no_later_trial(cli):
    cli.feed(trace(trialId="1"), label(invoice=WRONG))
    cli.ingest(trace(trialId="2"))
    assert cli("ack", "--case", "c", "--note", "reversed").out == "Acknowledged 1 incident.\n"
    assert [incident["trial"] for incident in cli.json("incidents")] == ["2"]
    assert cli.outcomes() == {"wrong-match-auto": 2}
    assert "reversed" in cli("show", "c").out


def test_acknowledged_trial_stays_quiet_on_a_confirmation_and_pages_on_a_relapse(cli):
    cli.feed(trace(), label(invoice=WRONG, at=ago(hours=4)))
    cli("ack", "--all")
    cli.feed(label(invoice="INV-3", at=ago(hours=3)))
    assert open_cases(cli) == []
    cli.feed(label(at=ago(hours=2)), label(invoice=WRONG, at=ago(hours=1)))
    assert open_cases(cli) == ["c"]


def test_ack_needs_exactly_one_target_that_exists(cli):
    cli.feed(trace())
    cli("ack", status=2)
    cli("ack", "--all", "--case", "c", status=2)
    assert 'no case "x"' in cli("ack", "--case", "x", status=2).err
    assert cli("ack", "--case", "c").out == "Acknowledged 0 incidents.\n"


def test_new_version_keeps_open_ones_open_and_lists_the_past_without_paging(cli):
    def wrong(case_id, confidence):
        return trace(case_id, final=match(confidence=confidence)), label(case_id, WRONG)

    cli.feed(*wrong("acknowledged", 0.95))
    cli("ack", "--all")
    cli.feed(*wrong("open", 0.95), *wrong("past", 0.8))
    cli.ingest(*wrong("while-down", 0.8))
    cli("consume", "--once", "--config", cli.config("threshold: 0.7"))
    assert open_cases(cli) == ["open", "while-down"]
    assert open_cases(cli, "--historic") == ["past"]

    shutil.rmtree(cli.store / "views")
    cli("consume", "--once")
    assert open_cases(cli) == ["open", "while-down"]

    # Under this one neither is an incident, but somebody still has to look at them.
    shutil.rmtree(cli.store / "views")
    cli("consume", "--once", "--config", cli.config("threshold: 0.99"))
    assert cli.outcomes() == {"wrong-match": 4}
    assert open_cases(cli) == ["open", "while-down"]
    cli("ack", "--case", "open")
    cli.feed(label("while-down"))
    assert open_cases(cli) == []

    cli("consume", "--once", "--config", cli.config("threshold: 0.7"))
    assert open_cases(cli) == []


def test_case_sets_that_share_a_live_cases_id_do_not_close_its_incident(cli):
    cli.feed(trace(), label(invoice=WRONG))
    cli.feed({"id": "c", "setVersion": "v1"}, {"id": "c", "setVersion": "v2"})
    assert cli.outcomes() == {"pending": 1}
    assert open_cases(cli) == ["c"]
