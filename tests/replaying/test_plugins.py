import json
import shutil
import subprocess
import sys

import pytest

from support.processes import STREAMGRADE
from support.records import ROOT, case, expect, label, match, payment, shared_data, trace

CONFIG = (
    "task: {}:grade\noutcomes: [pass, fail]\npasses: [pass]\ncosts: {{fail: 4}}\nincidents: [fail]"
)


@pytest.fixture
def plugin(cli, request, monkeypatch):
    """Write a plug-in under a module name of its own, and return its config file."""
    name = f"plugin_{abs(hash(request.node.name))}"
    monkeypatch.syspath_prepend(cli.folder)

    def write(body):
        cli.write(f"def grade(trace, case, expected):\n    {body}\n", f"{name}.py")
        return cli.config(CONFIG.format(name))

    yield write
    sys.modules.pop(name, None)


def test_plugin_reproduces_tau_benchs_published_pass_rates(cli, plugin):
    """GPT-4o on 50 airline tasks, with the rewards of tau-bench's own checker."""
    trials = json.loads((shared_data("tau-bench") / "gpt-4o-airline.json").read_text())
    traces = [
        {
            "caseId": trial["task_id"],
            "trialId": trial["trial"],
            "calls": [
                {"name": call["function"]["name"], "args": call["function"]["arguments"]}
                for message in trial["traj"]
                for call in message.get("tool_calls") or ()
            ],
            "final": trial["traj"][-1].get("content"),
            "reward": trial["reward"],
        }
        for trial in trials
    ]
    config = plugin('return "pass" if trace["reward"] == 1 else "fail"')
    report = cli.json("grade", cli.write(traces), "--config", config)
    assert {k: round(rate, 3) for k, rate in report["pass_hat_k"].items()} == {
        "1": 0.42,
        "2": 0.273,
        "3": 0.22,
        "4": 0.2,
    }


def test_example_grades_alike_in_a_replay_and_in_the_stream(cli, start_consumer):
    shutil.copytree(ROOT / "consumers", "consumers")
    cli.feed(
        *(trace("near", final=match(amount=102)), label("near")),
        *(trace("other"), label("other", "INV-2"), trace("waiting")),
    )
    config = ("--config", "consumers/near_match.yaml")
    expected = {"near-enough": 1, "wrong-invoice": 1, "pending": 1}
    replayed = cli.json("replay", *config)
    assert {k: n for k, n in replayed["outcomes"].items() if n} == expected
    assert (replayed["cost_per_case"], replayed["pass_hat_k"]) == (25, {"1": 0.5})
    assert {flip["to"] for flip in replayed["flips"]} == {"near-enough", "wrong-invoice"}
    assert "It chose ['INV-1']" in cli("replay", *config).out

    consumer = start_consumer(*config)
    consumer.metrics_when(lambda m: m.by("outcome", "trials") == expected)
    cli.ingest(label("waiting", "INV-2"))
    metrics = consumer.metrics_when(lambda m: m.sum("trials", outcome="wrong-invoice") == 2)
    assert metrics.by("outcome", "open_incidents") == {"wrong-match-auto": 2, "wrong-invoice": 1}
    assert metrics.sum("cost", window="all") == 100
    assert "Passed: 33.3% (1/3)" in cli("report").out
    assert cli.json("replay")["flips"] == []
    assert "plug-in" in cli("gate", "--run", "default", "--gates", cli.write("{}"), status=2).err


def test_plugin_gets_the_records_as_they_were_written_and_its_prints_spoil_no_json(cli, plugin):
    config = plugin(
        'import json; print("noise"); return "pass", json.dumps([trace, case, expected])'
    )
    calls = [{"name": "x", "args": {"a": 1}, "result": 2}]
    cli.ingest(
        trace(trialId="t", calls=calls, mine=1),
        case(payment=payment(), expected=expect("old")),
        label(),
    )
    cli("consume", "--once", "--config", config)
    given_trace, given_case, expected = json.loads(cli.json("show", "c")["events"][0]["reason"])
    assert trace(trialId="t", calls=calls, mine=1).items() <= given_trace.items()
    assert given_case.keys() == {"id", "at", "payment"}
    assert expected == expect()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return 1 / 0", "raised ZeroDivisionError"),
        ("raise SystemExit", "SystemExit"),
        ("return True", "returned true"),
    ],
)
def test_failing_plugin_gives_that_trial_a_grader_error_which_is_no_pass_and_no_zero(
    cli, plugin, body, reason
):
    config = plugin(f'if trace["caseId"] == "fine": return "fail"\n    {body}')
    cli.ingest(trace("fine"), trace("breaks"))
    cli("consume", "--once", "--config", config)
    report = cli.json("report")
    assert report["outcomes"] == {"pass": 0, "fail": 1, "grader-error": 1, "pending": 0}
    assert (report["cost_per_case"], report["pass_hat_k_cases"]) == (4, {"1": 1})
    assert reason in cli("show", "breaks").out
    assert cli("report").out.splitlines()[2].startswith("The plug-in failed on 1 trial")


def test_editing_the_source_makes_a_new_version_and_open_incidents_stay_open(cli, plugin):
    def consume(*options):
        command = [sys.executable, "-B", *STREAMGRADE[1:], "consume", "--once", *options]
        subprocess.run(command, cwd=cli.folder, check=True, capture_output=True)
        return cli.json("report")

    cli.ingest(trace())
    before = consume("--config", plugin('return "fail"'))
    plugin('return "pass"')
    after = consume()
    assert before["grader_version"] != after["grader_version"]
    assert (before["outcomes"]["fail"], after["outcomes"]["pass"]) == (1, 1)
    assert len(cli.json("incidents")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.format("no_such_module"), "Can't load the plug-in no_such_module:grade"),
        ("task: json:loads\noutcomes: [a]\npasses: [b]", 'passes names "b"'),
        ("task: json:loads\noutcomes: [pending]\npasses: []", "built in"),
        ("task: json:loads", "outcomes is missing"),
    ],
)
def test_bad_plugin_config_is_explained(cli, text, message):
    assert message in cli("consume", "--once", "--config", cli.config(text), status=2).err


def test_switch_to_a_plugin_that_crashes_the_consumer_can_be_abandoned(cli, plugin):
    cli.feed(trace(), label(invoice="INV-2"))
    config = plugin("raise KeyboardInterrupt")
    cli("consume", "--once", "--config", config, status=130)
    cli("consume", "--once", "--config", cli.config(""))
    assert cli.outcomes() == {"wrong-match-auto": 1}
    assert len(cli.json("incidents")) == 1


def test_corrected_label_closes_an_incident_from_before_the_plugin(cli, plugin):
    cli.feed(trace(), label(invoice="INV-2"))
    config = plugin('return "pass" if "INV-1" in str(expected) else "fail", "caf\\udce9"')
    cli("consume", "--once", "--config", config)
    assert len(cli.json("incidents")) == 1
    cli.feed(label())
    assert cli.json("incidents") == []
    assert cli.json("show", "c")["events"][0]["reason"] == "caf\\udce9"


def test_replay_after_an_edit_compares_with_what_the_old_source_graded(cli, plugin):
    def command(*arguments):
        program = [sys.executable, "-B", *STREAMGRADE[1:], *arguments]
        return subprocess.run(program, cwd=cli.folder, check=True, capture_output=True).stdout

    cli.ingest(trace("graded"))
    command("consume", "--once", "--config", config := plugin('return "pass"'))
    command("replay", "--config", config, "--name", "kept")
    plugin('return "fail"')
    cli.ingest(*(trace(f"since-{n}") for n in range(9)))
    replayed = json.loads(command("replay", "--config", config, "--json"))
    assert replayed["flips"] == [{"from": "pass", "to": "fail", "trials": 1}]
    assert replayed["events_behind"] == 9
    assert json.loads(command("replay", "--name", "kept", "--json"))["outcomes"]["pass"] == 1
