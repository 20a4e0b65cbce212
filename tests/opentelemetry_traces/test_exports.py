import json

import pytest

from support.records import label, match, shared_data
from support.spans import agent, export, span, tool


def calls_in(cli, case_id):
    (trial,) = cli.json("show", case_id)["events"]
    return [call["name"] for call in trial["calls"]], trial


@pytest.mark.parametrize(
    ("name", "trace", "calls", "model"),
    [
        ("genai-tempo", "dd547580319ab0312cee07f1def50dad", ["helm_list_releases"], "gpt-4.1-mini"),
        (
            "openinference",
            "3c72f582dd45872020700dfae35aef9d",
            ["tavily_search", "tavily_extract"],
            "gpt-4o",
        ),
    ],
)
def test_real_export_gives_its_tool_calls(cli, name, trace, calls, model):
    done = cli("ingest", shared_data("otlp") / f"{name}.json")
    assert "1 trace," in done.out
    assert "has no case id" in done.err
    called, trial = calls_in(cli, f"trace-{trace}")
    assert (called, trial["model"]) == (calls, model)


@pytest.mark.parametrize(
    "written",
    [
        lambda requests: "".join(json.dumps(request) + "\r\n" for request in requests),
        lambda requests: json.dumps(requests, indent=2).encode("utf-16"),
        lambda requests: "\ufeff" + "\n".join(json.dumps(r, indent=1) for r in requests),
        lambda requests: json.dumps([{"trace": request} for request in requests]),
    ],
)
def test_trace_is_joined_across_requests_in_any_layout(cli, written):
    text = written([export(tool(2, 1, "write_off")), export(agent(1))])
    assert cli.outcomes("grade", cli.write(text)) == {"forbidden": 1}


def test_export_is_graded_from_a_pipe_with_labels_beside_it(cli):
    piped = json.dumps(export(agent(1), *(tool(n, 1) for n in range(2, 400)))).encode()
    report = json.loads(cli("grade", "-", cli.write([label()]), "--json", stdin=piped).out)
    assert (report["trials"], report["outcomes"]["correct-match"]) == (1, 1)


def test_file_that_has_grown_adds_its_late_call(cli):
    first = [export(tool(2, 1)), export(agent(1))]
    cli.feed(*first, options=["--run", "r"])
    assert "Stored 0" in cli.ingest(*first, options=["--run", "r"]).out
    cli.feed(*first, export(tool(3, 1, "write_off")), options=["--run", "r"])
    assert cli.outcomes("report", "--run", "r") == {"forbidden": 1}
    assert cli.json("dead-letters") == []


@pytest.mark.parametrize("sizes", [(2, 3), (3, 2)])
def test_file_that_was_cut_after_a_forbidden_call_and_is_then_whole_gives_one_trial(cli, sizes):
    requests = [export(tool(3, 1, "write_off")), export(tool(2, 1)), export(agent(1))]
    for size in sizes:
        cli.feed(*requests[:size])
    assert cli.outcomes() == cli.outcomes("replay") == {"forbidden": 1}
    assert [incident["case"] for incident in cli.json("incidents")] == ["c"]
    assert cli.json("dead-letters") == []


def test_forbidden_call_counts_if_its_file_comes_later_and_is_named_first(cli):
    run, call = cli.write([export(agent(1))]), cli.write([export(tool(2, 1, "write_off"))])
    cli("ingest", run)
    cli("ingest", call, run)
    assert cli.outcomes("replay") == {"forbidden": 1}


def test_file_that_ends_within_runs_keeps_only_the_forbidden_one(cli):
    done = cli.ingest(export(tool(2, 1), tool(4, 3, "write_off"), span(1, trace="cd" * 16)))
    assert cli.outcomes("replay") == {"forbidden": 1}
    assert "its own span is missing" in done.err
    assert "no agent or tool span" in done.err


def test_attributes_are_configurable(cli):
    own = {"payment.id": "c", "app.result": json.dumps(match()), "release": "v7"}
    config = cli.config("case_id: [invoice.id, payment.id]\noutput: app.result\nrun: release")
    files = cli.write([export(span(1, None, own))]), cli.write([label()])
    assert cli.outcomes("grade", *files, "--otlp-config", config, "--run", "v7") == {
        "correct-match": 1
    }
    refused = cli("grade", *files, "--otlp-config", cli.config("caseid: x"), status=2)
    assert 'did you mean "case_id"' in refused.err


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (match(), "correct-match"),
        ({"output": json.dumps(match()), "intermediate_steps": []}, "correct-match"),
        ({"messages": [], "structured_response": match()}, "correct-match"),
        ("Sorry", "invalid-output"),
    ],
)
def test_openinference_output_is_unwrapped(cli, output, outcome):
    own = {"openinference.span.kind": "CHAIN", "streamgrade.case_id": "c"}
    run = span(1, None, own | {"output.value": json.dumps(output)})
    assert cli.outcomes("grade", cli.write([export(run)]), cli.write([label()])) == {outcome: 1}


def test_bad_request_names_its_line_and_field(cli):
    file = cli.write([export(agent(1)), export(span(2, startTimeUnixNano="noon"))])
    said = cli("ingest", file, status=2).err
    assert f"{file}:2: not an OTLP export" in said
    assert "spans[0].startTimeUnixNano" in said
    assert "1 trace," in cli("ingest", file, "--skip-invalid").out


def test_export_may_be_larger_than_a_record(cli):
    bulk = span(2, 1, {"input.value": "x" * 9 * 2**20})
    assert cli.outcomes("grade", cli.write([export(agent(1), bulk)])) == {"pending": 1}
