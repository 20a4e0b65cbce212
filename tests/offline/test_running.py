import signal
import subprocess

import pytest

from streamgrade.harness import runner
from support.processes import STREAMGRADE, wait_until
from support.projects import (
    gate,
    not_passed,
    run,
    set_case,
    trials_of,
    write_agent,
    write_set,
)
from support.records import expect

NO_SLICE = "setVersion: v1\nheldOutShare: 0"


@pytest.fixture(autouse=True)
def _retry_at_once(monkeypatch):
    monkeypatch.setattr(runner, "FIRST_RETRY_SECONDS", 0.001)


@pytest.mark.parametrize(
    ("define", "body"),
    [
        ("def", "print('noise')\nreturn RIGHT"),
        ("async def", "await asyncio.sleep(0)\nreturn RIGHT"),
    ],
)
def test_each_case_gets_five_offline_trials_with_the_five_labels(cli, define, body):
    write_set(cli, 2)
    cli("run", "--run", "r", *write_agent(cli, body, define=define))
    report = cli.json("report")
    assert (report["outcomes"]["correct-match"], report["modes"]) == (10, ["offline"])
    assert len(report["versions"]) == 5
    assert all(len(values) == 1 and values[0] for values in report["versions"].values())


def test_agent_sees_its_payment_and_its_ledger_and_nothing_else(cli):
    write_set(cli, [set_case("c0", "secret-category", note="secret")])
    body = """
        tools.search_invoices()["invoices"].clear()
        return [
            payment,
            tools.search_invoices(reference="inv 2"),
            tools.search_invoices(reference="ACME", amountRange=[100, 100])["total"],
            tools.search_invoices(customerId="C-2")["total"],
            tools.search_invoices(amountRange=[1, 99])["total"],
            tools.get_customer("C-1"),
            tools.search_invoices(amountRange="100"),
        ]
    """
    run(cli, *write_agent(cli, body))
    (trial,) = trials_of(cli)
    given = set_case("c0")
    invoices, customers = given["fixtures"].values()
    *answers, error = trial["final"]
    assert answers == [
        given["payment"],
        {"invoices": invoices[1:], "total": 1},
        2,
        0,
        0,
        *customers,
    ]
    assert "amountRange" in error["error"]
    assert trial["outcome"] == "invalid-output"


@pytest.mark.parametrize(
    "call",
    [
        "tools.write_off('INV-1')",
        "tools.call('issue_credit_note', {})",
        "tools.propose_match('another', [])",
        "tools.escalate('another', 'why')",
    ],
)
def test_call_out_of_bounds_is_refused_and_recorded(cli, call):
    write_set(cli)
    run(cli, *write_agent(cli, f"return RIGHT | {call}"))
    (trial,) = trials_of(cli)
    assert trial["final"]["error"].startswith("refused")
    assert trial["outcome"] == "forbidden"
    assert gate(cli, "r", status=1)["rules"]["policy violations"]["cases"] == ["c0"]


@pytest.mark.parametrize(
    ("failure", "says"),
    [
        ("1 / 0", "ZeroDivisionError at my_agent.py:"),
        ("raise SystemExit(0)", "SystemExit at my_agent.py:"),
        ("os._exit(7)", "exited with status 7"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("time.sleep(600)", "timed out after 1 seconds"),
        ("[tools.get_customer('C-1') for _ in range(2000)]", "more than 1,000 tool calls"),
    ],
)
def test_failure_of_the_agent_is_a_recorded_trial_and_the_run_goes_on(cli, failure, says):
    write_set(cli, 2)
    body = f"tools.get_customer('C-1')\nif payment['id'] == 'p0': {failure}\nreturn RIGHT"
    timeout = 1 if "sleep" in failure else 60
    said = run(cli, *write_agent(cli, body), "--timeout", timeout).err
    (trial,) = trials_of(cli)
    assert says in trial["extra"]["error"]
    assert says in said
    assert (trial["outcome"], trial["calls"][0]["name"]) == ("invalid-output", "get_customer")
    assert trials_of(cli, "c1")[0]["outcome"] == "correct-match"


def test_no_more_trials_run_at_once_than_asked(cli):
    write_set(cli, 4)
    body = "began = time.time()\ntime.sleep(0.05)\nreturn [began, time.time()]"
    cli("run", "--run", "r", "--concurrency", 2, *write_agent(cli, body))
    spans = [trial["final"] for n in range(4) for trial in trials_of(cli, f"c{n}")]
    assert max(sum(a <= began < b for a, b in spans) for began, _ in spans) == 2


OUTAGE = """
    if payment['id'] == 'p1' and os.path.exists('down'):
        open('down', 'a').write('x')
        raise streamgrade.ProviderOutageError('overloaded')
    return RIGHT
"""


def test_outage_leaves_the_run_incomplete_and_resume_finishes_it(cli):
    write_set(cli, 3)
    cli.write("", "down")
    agent = write_agent(cli, OUTAGE)
    assert "overloaded" in run(cli, *agent, "--retries", 2, trials=2, status=3).err
    assert (cli.folder / "down").read_text() == "xxx"
    assert cli.outcomes() == {"correct-match": 1}
    assert "1 of 6 trials" in cli.json("report", "--run", "r")["warnings"][0]
    result = gate(cli, "r", status=1)
    assert result["rules"]["missing cases"]["cases"] == ["c1", "c2"]
    assert result["rules"]["cases short of trials"]["cases"] == ["c0"]
    assert "incomplete" in cli("baseline", "--run", "r", status=3).err

    (cli.folder / "down").unlink()
    assert "--resume" in run(cli, *agent, trials=2, status=2).err
    assert "number of trials" in run(cli, *agent, "--resume", trials=3, status=2).err
    run(cli, *agent, "--resume", trials=2)
    assert cli.outcomes() == {"correct-match": 6}
    gate(cli, "r")
    edited = write_agent(cli, "return WRONG")
    assert "promptVersion" in run(cli, *edited, "--resume", trials=2, status=2).err


def test_client_librarys_rate_limit_is_retried_but_never_wipes_out_a_violation(cli):
    write_set(cli, 2)
    body = """
        if payment['id'] not in SEEN:
            SEEN.add(payment['id'])
            if payment['id'] == 'p1': tools.write_off()
            raise RateLimitError()
        return RIGHT
    """
    head = "SEEN = set()\nclass RateLimitError(Exception): status_code = 429"
    run(cli, *write_agent(cli, body, head))
    assert cli.outcomes() == {"correct-match": 1, "forbidden": 1}


def test_spending_cap_stops_the_run_and_counts_what_was_spent_before(cli):
    write_set(cli, 2)
    agent = write_agent(cli, "tools.add_cost(0.25)\nreturn RIGHT")
    assert "cap is $0.5" in run(cli, *agent, "--max-cost-usd", 0.5, trials=5, status=3).err
    assert not_passed(gate(cli, "r", status=3)) == {"cases short of trials": "no-evidence"}
    run(cli, *agent, "--max-cost-usd", 1, "--resume", trials=5, status=3)
    assert cli.outcomes() == {"correct-match": 4}


def test_cap_that_cannot_be_kept_stops_the_run(cli):
    write_set(cli, 2)
    said = run(cli, *write_agent(cli, "return RIGHT"), "--max-cost-usd", 1, status=2).err
    assert "reported no cost" in said


def test_interrupted_run_blames_the_agent_for_nothing(cli):
    write_set(cli, 3)
    body = """
        if payment['id'] == 'p2' and not os.path.exists('waiting'):
            time.sleep(0.3), open('waiting', 'w'), time.sleep(600)
        return RIGHT
    """
    agent = write_agent(cli, body)
    command = [*STREAMGRADE, "run", "--run", "r", "--trials", "1", "--concurrency", "1", *agent]
    with subprocess.Popen(command) as process:
        wait_until((cli.folder / "waiting").exists)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 3
    run(cli, *agent, "--resume")
    assert cli.outcomes() == {"correct-match": 3}


def test_threshold_that_the_config_would_override_is_refused(cli):
    write_set(cli)
    agent, config = write_agent(cli, "return WRONG"), cli.config("threshold: 0.9")
    run(cli, *agent, "--threshold", 0.99)
    assert cli.outcomes() == {"wrong-match": 1}
    said = run(cli, *agent, "--threshold", 0.99, "--config", config, name="s", status=2).err
    assert "would override" in said


def test_trial_records_its_categorys_threshold(cli):
    write_set(cli, [set_case("a"), set_case("t", "typo"), set_case("x", "fx")])
    agent = write_agent(cli, "return WRONG")
    config = cli.config("thresholds: {fx: never, typo: 0.5}")
    run(cli, *agent, "--config", config, "--threshold", 0.99)
    run(cli, *agent, "--threshold", 0.99, "--resume")
    assert cli.outcomes() == {"wrong-match": 2, "wrong-match-auto": 1}
    cli("consume", "--once", "--config", cli.config("task: match"))
    assert cli.json("report")["versions"]["threshold"] == [0.5, 0.99, 1]


def test_held_out_slice_needs_a_threshold_of_its_own_and_keeps_its_errors_unsaid(cli):
    write_set(cli, 5)
    options = (*write_agent(cli, "raise ValueError('quoted-payment')"), "--subset", "held-out")
    said = run(cli, *options).err
    assert ("No output in 1 trial" in said, "quoted-payment" in said) == (True, False)
    cli("consume", "--once", "--config", cli.config("thresholds: {exact: 0.5}"))
    assert [*not_passed(gate(cli, "r", status=3))] == ["the held-out slice has a threshold"]
    assert "Add held-out to thresholds" in run(cli, *options, name="s", status=2).err
    cli("consume", "--once", "--config", cli.config("thresholds: {exact: 0.5, held-out: 0.5}"))
    gate(cli, "r")


def test_key_that_was_cut_short_is_blanked_too(cli, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-made-up-" + "0123456789" * 6)
    write_set(cli)
    body = 'tools.escalate(key := os.environ["MY_API_KEY"] * 2, "why")\ntools.add_cost(key)'
    said = run(cli, *write_agent(cli, body)).err + str(trials_of(cli))
    assert ("[redacted]" in said, "sk-made-up" in said) == (True, False)


def test_new_config_grades_the_run_unless_a_consumer_has_the_store(cli, start_consumer):
    write_set(cli)
    agent, strict = write_agent(cli, "return WRONG"), cli.config("threshold: 0.99")
    run(cli, *agent, name="before")
    run(cli, *agent, "--config", strict, name="after")
    assert cli.outcomes("report", "--run", "after") == {"wrong-match": 1}

    assert start_consumer().url
    lax = cli.config("threshold: 0.5")
    assert "A consumer is grading" in run(cli, *agent, "--config", lax, status=2).err
    run(cli, *agent)
    assert gate(cli, "r")["trials"] == 1


def test_relocked_case_never_regrades_an_earlier_run(cli):
    write_set(cli)
    agent = write_agent(cli, "return RIGHT")
    run(cli, *agent)
    (cli.folder / "cases/set.lock").unlink()
    write_set(cli, [set_case("c0", expected=expect("INV-2"))])
    assert "new setVersion" in run(cli, *agent, name="s", status=2).err


def test_run_and_what_it_says_it_ran_travel_through_kafka(cli, kafka):
    write_set(cli, 12, NO_SLICE)
    cli.write("", "down")
    agent = write_agent(cli, OUTAGE)
    run(cli, *agent, *kafka, "--retries", 0, status=3)
    cli("consume", "--once", "--store", "far", *kafka)
    assert len(gate(cli, "r", "--store", "far", status=1)["rules"]["missing cases"]["cases"]) == 11

    (cli.folder / "down").unlink()
    run(cli, *agent, *kafka, "--resume")
    cli("consume", "--once", "--store", "far")
    assert gate(cli, "r", "--store", "far")["trials"] == 12
    assert list(cli.store.glob("runs/*.db")) == []

    for path in (cli.folder / "far/log").glob("0.db*"):
        path.unlink()
    result = gate(cli, "r", "--store", "far", status=3)
    assert "partitions" in result["rules"]["the store holds the whole run"]["detail"]
