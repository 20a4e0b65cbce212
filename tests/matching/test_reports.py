import pytest
from scipy.stats import binom

from streamgrade.analysis.statistics import lower_bound
from streamgrade.present.text import percent
from support.records import (
    ago,
    case,
    escalation,
    expect,
    expect_escalation,
    label,
    match,
    payment,
    trace,
)
from support.stores import files_in

FORBIDDEN = [{"name": "write_off", "args": {}}]
WORKED = [
    case("flaky", category="typo", payment=payment(1250), expected=expect()),
    *(trace("flaky", latencyMs=100 * n, costUsd=0.01 * n) for n in (1, 2, 3)),
    *[trace("flaky", final=match("INV-2"))] * 2,
    case("yen", category="fx", payment=payment(900_000, "JPY"), expected=expect_escalation()),
    trace("yen"),
    trace("yen", final=escalation()),
    case("shy", category="fx", expected=expect()),
    trace("shy", final=escalation()),
    trace("shy", final=match(confidence=0.5)),
    trace("shy", calls=FORBIDDEN),
    case("fine", category="typo", expected=expect()),
    trace("fine"),
    trace("unlabelled"),
    trace("unlabelled", final="?"),
    trace("unlabelled", final=escalation()),
]


def test_every_figure_of_a_worked_example(cli):
    report = cli.json("grade", cli.write(WORKED))
    assert (report["trials"], report["cases"], report["policy_violations"]) == (14, 5, 1)
    assert report["auto_applied"] == {
        "trials": 8,
        "labelled": 7,
        "correct": 4,
        "pending": 1,
        "precision": 4 / 7,
        # Of three cases, one has no wrong trial.
        "lower_bound": pytest.approx(1 - 0.95 ** (1 / 3)),
        "labelled_cases": 3,
        "wrong_cases": 2,
    }
    assert report["coverage"] == 8 / 14
    assert report["abstention"] == {
        "rate": 3 / 14,
        "trials": 3,
        "correct": 1,
        "missed": 1,
        "pending": 1,
    }
    assert report["cost_per_case"] == pytest.approx((100 / 5 + 50 / 2 + 1 / 2 + 0) / 4)
    # Three confident mistakes, a miss, an invalid output and a review.
    assert report["total_cost"] == 153
    assert report["money_at_risk"]["minor_units"] == {"EUR": 1250, "JPY": 900_000}
    assert report["latency_ms"] == {"median": 200, "p95": 290, "trials": 3}
    assert report["spend_usd"]["median"] == 0.02
    assert report["pass_hat_k"] == pytest.approx(
        {"1": (3 / 5 + 1 / 2 + 1 / 3 + 1) / 4, "2": 0.3 / 3, "3": 0.1 / 2, "4": 0, "5": 0}
    )
    assert [c["case"] for c in report["case_patterns"]] == [
        "flaky",
        "yen",
        "shy",
        "unlabelled",
        "fine",
    ]
    assert report["categories"]["fx"]["cost_per_case"] == (25 + 0.5) / 2
    assert report["categories"]["typo"]["auto_applied"]["precision"] == 4 / 6


def test_terminal_report_leads_with_what_is_dangerous(cli):
    lines = [line for line in cli("grade", cli.write(WORKED)).out.splitlines() if line]
    assert lines[1] == (
        "3 confidently wrong matches (wrong-match-auto). Money at risk: EUR 12.50; JPY 900,000."
    )
    assert lines[2] == "1 policy violation (forbidden)."
    assert any("3/5 correct-match, 2/5 wrong-match-auto" in line for line in lines)


def test_what_cannot_be_graded_is_null_and_never_called_safe(cli):
    file = cli.write([trace()])
    report = cli.json("grade", file)
    auto = report["auto_applied"]
    assert auto["precision"] is auto["lower_bound"] is None
    assert report["cost_per_case"] is report["total_cost"] is report["latency_ms"]["p95"] is None
    assert report["pass_hat_k"] == {"1": None}
    assert len(report["outcomes"]) == 8
    assert "precision is unknown" in cli("grade", file).out


def test_empty_range_reports_nothing_without_failing(cli):
    cli.feed(trace())
    for command in ("report", "replay"):
        assert cli.json(command, "--until", "2020-01-01")["coverage"] is None
        assert cli(command, "--until", "2020-01-01").out.startswith("0 trials")


def test_bound_is_one_sided_clopper_pearson():
    assert lower_bound(2995, 2995) >= 0.999 > lower_bound(2994, 2994)
    assert binom.sf(89, 100, lower_bound(90, 100)) == pytest.approx(0.05)


def test_percentage_never_rounds_to_all_or_none():
    assert [percent(x) for x in (1, 0.99999, 0.9996, 0.5, 0.00004, 0)] == [
        *("100%", "99.999%", "99.96%", "50.0%", "0.004%", "0%")
    ]


def test_since_is_inclusive_and_until_exclusive_in_any_zone(cli):
    cli.feed(
        *(trace(at=f"2026-04-0{day}T02:00:00+02:00") for day in (1, 2, 3)), trace(at=ago(days=6))
    )
    assert cli.json("report", "--since", "2026-04-02", "--until", "2026-04-03")["trials"] == 1
    assert cli.json("replay", "--since", "7d", "--threshold", "0.5")["trials"] == 1
    assert "expected ISO 8601" in cli("report", "--since", "last week", status=2).err
    assert "Swap them" in cli("report", "--since", "1d", "--until", "7d", status=2).err


def test_mixed_versions_are_named(cli):
    report = cli.json("grade", cli.write([trace(model="a"), trace(model="b", promptVersion="p")]))
    assert report["versions"]["prompt_version"] == [None, "p"]
    assert report["warnings"] == ["These trials are mixed: they differ in prompt version, model."]


def test_unknown_run_store_or_case_is_explained(cli):
    assert "no store at .streamgrade" in cli("report", status=2).err
    cli.feed(trace(run="monday"))
    for command in ("report", "replay", "sweep"):
        assert 'no run "mondy"' in cli(command, "--run", "mondy", status=2).err
    assert 'no case "x"' in cli("show", "x", status=2).err


def test_report_on_a_view_that_is_behind_says_so(cli):
    cli.ingest(trace("a"))
    assert "behind its log" in cli("report").out
    cli("consume", "--once")
    cli.ingest(trace("b"), label("b"))
    report = cli.json("report")
    assert (report["trials"], report["events_behind"]) == (1, 2)
    assert "behind its log" in report["warnings"][0]


def test_replay_shows_old_beside_new(cli):
    cli.feed(*WORKED)
    replayed = cli.json("replay", "--threshold", "0.96")
    assert replayed["flips"] == [{"from": "wrong-match-auto", "to": "wrong-match", "trials": 3}]
    assert (replayed["live"]["coverage"], replayed["coverage"]) == (8 / 14, 0)
    assert (replayed["live"]["total_cost"], replayed["total_cost"]) == (153, 3 * 3 + 2 + 5)
    rows = [line.split() for line in cli("replay", "--threshold", "0.96").out.splitlines()]
    assert ["total", "cost,", "with", "reviews", "153", "16", "-137"] in rows
    assert "not a confidence" in cli("replay", "--threshold", "96", status=2).err


def test_replay_under_a_new_config_rereads_the_traces(cli):
    cli.feed(*WORKED)
    replayed = cli.json(
        "replay", "--config", cli.config("allowed_tools: [write_off]\ncosts: {review: 9}")
    )
    assert replayed["flips"] == [{"from": "forbidden", "to": "correct-match", "trials": 1}]
    assert replayed["total_cost"] == 152 + 9
    assert replayed["grader_version"] != replayed["live"]["grader_version"]


def test_replay_covers_the_whole_log_and_changes_no_file_of_the_store(cli):
    cli.feed(trace("a"))
    cli.ingest(trace("b"), label("b", "INV-2"))
    before = files_in(cli.store)
    for options in ([], ["--threshold", "0.5"], ["--config", cli.config("policy: {}")]):
        assert cli.outcomes("replay", *options) == {"pending": 1, "wrong-match-auto": 1}
    assert files_in(cli.store) == before


def test_users_text_is_neither_markup_nor_a_terminal_command(cli):
    hostile = "\x1b[2J\x9b31m\u202e"
    cli.feed(
        case("[bold]:smile:", category="[/red]\x9b", payment=payment() | {"remittance": hostile}),
        trace("[bold]:smile:", calls=[{"name": hostile, "rejectedByPolicy": hostile}]),
    )
    for command in (["report"], ["incidents"], ["show", "[bold]:smile:"]):
        shown = cli(*command).out
        assert "[bold]:smile:" in shown
        assert not set(shown) & set("\x1b\x9b\u202e")
