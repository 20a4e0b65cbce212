import gzip
import json
import subprocess

import pytest

from support.processes import STREAMGRADE
from support.records import ago, case, expect, label, match, payment, trace

RECORDS = [
    case(payment=payment() | {"remittance": 'Müller "]}[{" \u2028\\'}, category="café"),
    trace(),
    label(at="2026-01-01T00:00:00Z"),
]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
CLEAN = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("\n", " \n\n\ufeff"),
        CLEAN.encode("utf-16"),
        json.dumps(RECORDS),
        "\ufeff\n" + json.dumps(RECORDS, indent=2, sort_keys=True).replace("\n", "\r\n"),
        "[" + ",\n".join(LINES) + ",\n]",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=range(9),
)
def test_file_as_people_save_it_holds_the_same_records_as_a_clean_one(cli, content):
    assert "Stored 3; already had 0" in cli("ingest", cli.write(content)).out
    assert "Stored 0; already had 3" in cli("ingest", "-", stdin=CLEAN.encode()).out


def test_other_encoding_is_asked_for_and_then_read(cli):
    file = cli.write(json.dumps(case(category="café"), ensure_ascii=False).encode("cp1252"))
    assert f"{file}:1: not UTF-8" in cli("ingest", file, status=2).err
    cli("ingest", file, "--encoding", "cp1252")
    assert cli.json("show", "c")["events"][0]["category"] == "café"


def test_numbers_as_ids_and_keys_in_another_style_mean_the_same(cli):
    cli.feed(
        {"case_id": 41, "Trial_ID": 1, "calls": [], "final": match("7"), "latency_ms": 5},
        {"caseId": "41", "expected": expect(7, 100.0)},
        trace("x", calls=[{"name": "escalate", "rejected_by_policy": "out of scope"}]),
    )
    assert cli.outcomes() == {"correct-match": 1, "forbidden": 1}
    assert cli.json("report")["latency_ms"]["median"] == 5


def test_unknown_keys_are_kept(cli):
    cli.ingest(trace(id="mine", calls=[{"name": "escalate", "args": {"a": 1}, "result": [2]}]))
    (trial,) = cli.json("show", "c")["events"]
    assert trial["extra"] == {"id": "mine"}
    assert trial["calls"] == [{"name": "escalate", "args": {"a": 1}, "extra": {"result": [2]}}]


def test_five_equal_lines_are_five_trials_however_often_the_file_is_taken_in(cli):
    cli.feed(*[trace()] * 5)
    assert "already had 5" in cli.ingest(*[trace()] * 5).out
    cli.feed(*[trace()] * 5, options=["--run", "second"])
    assert cli.outcomes("report", "--run", "default") == {"pending": 5}
    assert cli.outcomes() == {"pending": 10}


def test_resend_with_its_keys_in_another_order_is_no_conflict(cli):
    cli.ingest(trace(trialId="t"))
    assert (
        "already had 1"
        in cli("ingest", cli.write(json.dumps(trace(trialId="t"), sort_keys=True))).out
    )


def test_trace_keeps_its_own_run_and_ingest_says_so(cli):
    said = cli.ingest(trace(run="own"), trace(), options=["--run", "given"]).err
    assert "1 trace named another run" in said


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (trace(costUsd="free"), 'costUsd is "free"; expected a number'),
        (trace(latencyMs=float("nan")), "latencyMs is NaN; expected a number"),
        (trace(threshold=90), "threshold is 90; expected at most 1"),
        (trace(mode="prod"), "mode is \"prod\"; expected 'shadow', 'live' or 'offline'"),
        (trace(at="03/04/2026"), 'at is "03/04/2026"; expected ISO 8601'),
        (trace(at=1780000000), "at is 1780000000; expected ISO 8601"),
        (label(at=ago(days=-2)), "at is more than a day ahead"),
        (trace(trialId=1.5), "trialId is 1.5; expected text"),
        (trace("a\nb"), 'caseId is "a\\nb"; expected text without control characters'),
        (trace(calls=[{"args": {}}]), "calls[0].name is missing"),
        (trace(calls="none"), 'calls is "none"; expected a list'),
        ({"caseId": "c", "calls": []}, "final is missing; write null"),
        ({"caseId": "c", "final": None}, "calls is missing; write []"),
        ({"id": "c", "calls": [], "final": None}, "caseId is missing"),
        ({"caseId": "c"}, "a trace needs calls and final"),
        ({"id": None}, "id is null; expected text"),
        (case(["c"]), 'id is ["c"]; expected text'),
        (label(expected=expect(amount=1.5)), "expected.allocations[0].amountMinor is 1.5"),
        (label(expected={"kind": "Match"}), 'expected.kind is "Match"; expected "match"'),
        (label(expected=""), 'expected is ""; expected an object'),
        (case(payment=payment("12.50")), 'payment.amountMinor is "12.50"; expected a whole'),
        (3, "the record is 3; expected an object"),
    ],
    ids=range(22),
)
def test_bad_record_names_its_line_field_and_fix_and_nothing_is_stored(cli, record, message):
    file = cli.write([trace("good"), record])
    said = cli("ingest", file, status=2).err
    assert said.startswith(f"{file}:2: {message}")
    assert said.endswith("Fix it or pass --skip-invalid.\n")
    cli("consume", "--once")
    assert cli.json("report")["trials"] == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[1] + "\n" + LINES[1][:20], ":2: not JSON (Unterminated string"),
        ("[\n" + LINES[1] + ',\n{"caseId": "c",\n "calls": 1, "final": 1}]', ":3: calls is 1"),
        ("[\n" + LINES[1] + ",\n" + LINES[1], "ends before its array does"),
        ("[\n" + LINES[1] + ",\n" + LINES[1][:-1], ":3: the file ends inside this record"),
        ("[" + LINES[1] + ",\n\n7]", ":3: the record is 7; expected an object"),
        ("[" + LINES[1] + "]]", "unexpected ]"),
    ],
    ids=range(6),
)
def test_broken_json_names_its_line(cli, content, message):
    assert message in cli("ingest", cli.write(content), status=2).err


def test_skip_invalid_stores_the_rest_and_keeps_the_rejects(cli):
    file = cli.write(f"{LINES[1]}\n{{oops\n{json.dumps(trace(costUsd='free'))}\n{LINES[2]}\n")
    result = cli("ingest", file, "--skip-invalid")
    assert "Stored 2" in result.out
    (kept,) = cli.store.glob("rejects/*.jsonl")
    assert f"Skipped 2 bad records; they are kept in {kept.relative_to(cli.folder)}" in result.err
    assert kept.read_text().splitlines() == ["{oops", json.dumps(trace(costUsd="free"))]
    assert f"{file}:3: costUsd" in kept.with_suffix(".reasons.txt").read_text()


AWKWARD = {
    "nan": "NaN",
    "huge float": "1e999",
    "surrogate": r'"\udead"',
    "30 digits": "9" * 30,
    "9,000 digits": "9" * 9000,
    "nul": r'"\u0000"',
    **{f"{depth} deep": "[" * depth + "]" * depth for depth in (250, 900, 980, 100_000)},
}


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("value", AWKWARD.values(), ids=AWKWARD)
def test_whatever_is_in_final_or_args_the_trial_is_recorded_and_graded(cli, value, as_array):
    traces = [
        trace(calls=[{"name": "escalate", "args": "?"}], final=match() | {"note": "?"}),
        trace(final="?"),
        trace(final=match(amount="?")),
    ]
    lines = [json.dumps(record).replace('"?"', value) for record in (*traces, label())]
    cli("ingest", cli.write(f"[{','.join(lines)}]" if as_array else "\n".join(lines)))
    cli("consume", "--once")
    as_amount = "wrong-match-auto" if value.isdigit() else "invalid-output"
    outcomes = [event.get("outcome") for event in cli.json("show", "c")["events"]]
    assert outcomes == ["correct-match", "invalid-output", as_amount, None]
    assert cli.outcomes() == {o: outcomes.count(o) for o in outcomes[:3]}
    cli("show", "c")


@pytest.mark.parametrize("wrapping", ["{}\n", "[{}]"])
def test_record_of_8_mib_is_taken_and_one_byte_more_is_refused(cli, wrapping):
    def of_size(size):
        text = json.dumps(trace(note=""), ensure_ascii=False)
        padding = size - len(text)
        return wrapping.format(text[:-2] + "é" * (padding // 2) + "x" * (padding % 2) + '"}')

    cli("ingest", cli.write(of_size(8 * 2**20)))
    assert (
        "over the limit of 8 MiB" in cli("ingest", cli.write(of_size(8 * 2**20 + 1)), status=2).err
    )


def test_oversized_line_is_skipped_whole(cli):
    file = cli.write("x" * 20_000_000 + "\n" + LINES[1])
    result = cli("ingest", file, "--skip-invalid")
    assert "Stored 1;" in result.out
    assert "Skipped 1 bad record" in result.err


def test_endless_record_on_standard_input_is_refused_without_waiting_for_its_end(tmp_path):
    with subprocess.Popen(
        [*STREAMGRADE, "ingest", "-"],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
    ) as process:
        with pytest.raises(BrokenPipeError):  # noqa: PT012
            process.stdin.write(b'{"final": "')
            for _ in range(40):
                process.stdin.write(b"x" * 2**20)
        assert process.wait() == 2
        assert b"<stdin>:1: the record is over the limit" in process.stderr.read()


def test_large_file_is_converted_on_several_cores_with_the_same_result(cli):
    records = [trace(f"c{n % 3000}", note="x" * 2000) for n in range(7000)]
    file = cli.write([*records, trace(costUsd="free")])
    assert f"{file}:7001: costUsd" in cli("ingest", file, status=2).err
    assert "Stored 7,000;" in cli("ingest", file, "--skip-invalid").out
    assert "already had 3,500" in cli.ingest(*records[:3500]).out


def test_missing_file_folder_and_bad_option_are_explained(cli):
    assert "no file nothing.jsonl" in cli("ingest", "nothing.jsonl", status=2).err
    assert "is a folder" in cli("ingest", ".", status=2).err
    assert '--mode is "prod"' in cli("ingest", "-", "--mode", "prod", status=2).err


@pytest.mark.parametrize("content", ["[INFO] started\n" + LINES[1], f"[null, {LINES[1]}]"])
def test_log_line_or_null_among_the_records_can_be_skipped(cli, content):
    assert "Stored 1;" in cli("ingest", cli.write(content), "--skip-invalid").out


def test_mistakes_that_would_mislead_are_named(cli):
    assert (
        "write id for caseId" in cli("ingest", cli.write([label(payment=payment())]), status=2).err
    )
    assert "is compressed" in cli("ingest", cli.write(gzip.compress(CLEAN.encode())), status=2).err
    assert "not an encoding" in cli("ingest", "-", "--encoding", "hex", status=2).err
    assert "valid Unicode" in cli("ingest", "-", "--run", "caf\udce9", status=2).err
    assert "valid Unicode" in cli("show", "caf\udce9", status=2).err
