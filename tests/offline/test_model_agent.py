"""The model adapter, against a scripted server on loopback."""

import json

import pytest

from streamgrade.harness import runner
from support.erasing import files_with
from support.judging import FakeModel
from support.projects import RIGHT, run, trials_of, write_agent, write_set

KEY = "sk-test-0123456789"


@pytest.fixture
def server(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(runner, "FIRST_RETRY_SECONDS", 0.001)
    write_set(cli)
    with FakeModel() as server:
        server.options = ["--endpoint", server.url, "--model", "m"]
        yield server


def reply(**message):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return 200, {"choices": [{"message": message}], "usage": usage}


def calls(name, arguments):
    return reply(tool_calls=[{"id": "1", "function": {"name": name, "arguments": arguments}}])


ANSWER, LOOKUP = reply(content=json.dumps(RIGHT)), calls("get_customer", '{"customerId": "C-1"}')


def test_model_calls_tools_at_temperature_zero_with_a_seed_and_its_spend_is_recorded(cli, server):
    server.script = [calls("get_customer", "{oops"), LOOKUP, ANSWER]
    run(cli, *server.options, "--input-price", 2, "--output-price", 10)
    sent = server.requests[-1]
    assert (server.paths[-1], server.keys[-1]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (sent["temperature"], sent["seed"], len(sent["tools"])) == (0, 1, 4)
    results = [message["content"] for message in sent["messages"] if message["role"] == "tool"]
    assert ["error" in results[0], "Acme Ltd" in results[1]] == [True, True]
    assert "INV-1" not in json.dumps(sent)
    (trial,) = trials_of(cli)
    assert (trial["outcome"], trial["model"]) == ("correct-match", "m")
    assert trial["costUsd"] == pytest.approx(0.009)


def test_options_change_and_drop_settings(cli, server):
    server.script = [ANSWER]
    run(cli, *server.options, "--model-options", '{"temperature": null, "seed": 7}')
    sent = server.requests[0]
    assert ("temperature" in sent, sent["seed"]) == (False, 7)


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ([(503, ""), LOOKUP, (429, ""), (200, "<html>"), ANSWER], "correct-match"),
        ([calls("write_off", "{}"), ANSWER], "forbidden"),
        ([LOOKUP] * 20, "invalid-output"),
        ([LOOKUP, (400, f"context too long for {KEY}")], "invalid-output"),
        ([(500, "Failed to parse tool call arguments as JSON")], "invalid-output"),
        ([reply(tool_calls=[7])], "invalid-output"),
    ],
)
def test_only_the_models_own_faults_are_graded(cli, server, script, outcome):
    server.script = list(script)
    run(cli, *server.options)
    assert (cli.outcomes(), server.script) == ({outcome: 1}, [])
    assert KEY not in json.dumps(trials_of(cli))


@pytest.mark.parametrize(
    ("answer", "status", "says"),
    [
        ((500, f"bad {KEY}"), 3, "provider is down"),
        (None, 3, "no reply came"),
        ((401, f"Incorrect key {KEY}"), 2, "HTTP 401"),
        ((400, "no tools"), 2, "supports tools"),
        ((302, ""), 2, "never sent on"),
        ((307, ""), 2, "never sent on"),
    ],
)
def test_servers_failure_is_no_trial_and_the_key_goes_nowhere(cli, server, answer, status, says):
    server.script = [answer, ANSWER]
    timeout = 60 if answer else 0.3
    said = run(cli, *server.options, "--retries", 0, "--timeout", timeout, status=status).err
    assert says in said
    assert KEY not in said
    assert server.paths == ["/v1/chat/completions"]
    cli("consume", "--once")
    assert cli.outcomes() == {}


def test_key_in_a_python_agents_crash_or_output_is_not_stored(cli, server):
    body = "key = os.environ['OPENAI_API_KEY']\ntools.get_customer(key)\nraise ValueError(key)"
    assert "[redacted]" in run(cli, *write_agent(cli, body)).err
    assert files_with(cli.store, KEY) == []


def test_cap_without_prices_and_a_key_in_the_url_are_refused(cli, server):
    assert "--input-price" in run(cli, *server.options, "--max-cost-usd", 1, status=2).err
    url = server.options[1].replace("//", "//me:hunter2@")
    assert "hunter2" not in run(cli, "--endpoint", url, "--model", "m", status=2).err
    assert server.requests == []
