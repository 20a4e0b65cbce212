import pytest

from streamgrade.grading.match.grader import MatchGrader
from support.records import ago, case, expect, label, payment, trace


def test_latest_label_wins_whenever_it_arrives(cli):
    cli.feed(trace(), label(at=ago(hours=1)))
    cli.feed(label(invoice="INV-2", at=ago(hours=2)))
    assert cli.outcomes() == {"correct-match": 1}


def test_tie_goes_to_the_later_in_the_log_even_if_it_repeats_an_earlier_line(cli):
    at = ago(hours=1)
    cli.feed(trace(), label(at=at), label(invoice="INV-2", at=at), label(at=at))
    assert cli.outcomes() == {"correct-match": 1}


def test_any_label_overrides_the_case_and_a_withdrawal_does_not_restore_it(cli):
    cli.feed(trace(), label(invoice="INV-2", at=ago(days=9)), case(expected=expect()))
    assert cli.outcomes() == {"wrong-match-auto": 1}
    cli.feed(label(expected=None))
    assert cli.outcomes() == {"pending": 1}


def test_old_file_taken_in_again_undoes_no_correction_but_a_new_file_can(cli):
    cli.feed(trace())
    cli.feed(label())
    cli.feed(label(invoice="INV-2"))
    resaved = cli.write((cli.folder / "file2.jsonl").read_text().replace("\n", "\r\n"))
    assert "Stored 0; already had 1" in cli("ingest", resaved).out
    cli("consume", "--once")
    assert cli.outcomes() == {"wrong-match-auto": 1}
    cli.feed(label(), label("another"))
    assert cli.outcomes() == {"correct-match": 1}


def test_category_comes_from_the_label_then_the_case(cli):
    def categories():
        return list(cli.json("report")["categories"])

    cli.feed(trace())
    assert categories() == ["uncategorised"]
    cli.feed(case(category="exact"))
    assert categories() == ["exact"]
    cli.feed(label(invoice="INV-2", category="typo"))
    cli.feed(label(invoice="INV-3"))
    assert categories() == [incident["category"] for incident in cli.json("incidents")] == ["typo"]


def test_each_run_is_graded_against_the_set_version_that_it_came_with(cli):
    cli.feed(case(setVersion="v1", expected=expect()), trace(run="old"))
    cli.feed(case(setVersion="v2", expected=expect("INV-2")), trace(run="new"))
    assert cli.outcomes("report", "--run", "old") == {"correct-match": 1}
    assert cli.outcomes("report", "--run", "new") == {"wrong-match-auto": 1}
    assert cli.json("report")["mixed"] == ["set_version"]


def test_set_version_option_keeps_unversioned_sets_apart(cli):
    for version, invoice in (("v1", "INV-1"), ("v2", "INV-2"), ("v3", "INV-1")):
        options = ["--set-version", version, "--run", version]
        cli.feed(case(expected=expect(invoice)), trace(), options=options)
    assert cli.outcomes() == {"correct-match": 2, "wrong-match-auto": 1}


def test_unstamped_trace_of_a_case_with_several_versions_is_pending_and_the_report_says_why(cli):
    cli.feed(trace())
    cli.feed(case(setVersion="v1", expected=expect()))
    assert cli.outcomes() == {"correct-match": 1}
    cli.feed(case(setVersion="v2", expected=expect()), label())
    assert cli.outcomes() == {"pending": 1}
    assert "--set-version" in cli.json("report")["warnings"][0]
    assert '["v1","v2"]' in cli("show", "c").out


def test_label_without_a_version_applies_where_a_version_has_none_of_its_own(cli):
    cli.feed(*(trace(setVersion=version, run=version) for version in ("v1", "v2")))
    cli.feed(label(setVersion="v1", at=ago(days=1)), label(invoice="INV-2"))
    assert cli.outcomes("report", "--run", "v1") == {"correct-match": 1}
    assert cli.outcomes("report", "--run", "v2") == {"wrong-match-auto": 1}


def test_traces_taken_in_again_without_their_cases_are_no_conflict(cli):
    cli.feed(case(setVersion="v1"), trace())
    assert "already had 1" in cli.ingest(trace()).out


def test_label_of_another_task_is_a_dead_letter_and_grades_nothing(cli):
    cli.feed(trace(), label(expected={"kind": "fields", "fields": {}}))
    assert cli.outcomes() == {"pending": 1}
    assert "the match task takes" in cli.json("dead-letters")[0]["reason"]


def test_case_recorded_again_keeps_what_the_later_one_leaves_out(cli):
    cli.feed(trace(), case(category="fx", expected=expect("INV-2")))
    cli.feed(case(payment=payment(700, " eur")))
    cli.feed(case(category="typo"))
    report = cli.json("report")
    assert list(report["categories"]) == ["typo"]
    assert report["money_at_risk"]["minor_units"] == {"EUR": 700}
    assert len(cli.json("incidents")) == 1
    cli.feed(case(expected=expect()))
    assert cli.outcomes() == {"correct-match": 1}


def test_same_case_recorded_with_every_trial_regrades_no_earlier_one(cli, monkeypatch):
    monkeypatch.setattr(MatchGrader, "regrade", lambda *_: pytest.fail("regraded"))
    same = {"payment": payment(), "expected": expect()}
    cli.feed(*(r for n in range(9) for r in (case(at=ago(hours=9 - n), **same), trace())))
    assert cli.outcomes() == {"correct-match": 9}
