"""Each stated limit, just under and just over, in a process with capped memory and time."""

import gzip
import io
import json
import resource
import subprocess
import zipfile

import pytest
from openpyxl import Workbook

from support.fuzzing import SCALE
from support.processes import STREAMGRADE
from support.records import label, match, trace
from support.spans import agent, export

MIB = 2**20
CAPS = {resource.RLIMIT_DATA: 1024 * MIB, resource.RLIMIT_CPU: 20 if SCALE == 1 else 200}
EXTRACT = "task: extract\nfields: {a: text}"
slow = pytest.mark.skipif(SCALE == 1, reason="slow; set STREAMGRADE_FUZZ=10 to run it")


def cap(pid=0):
    for kind, most in CAPS.items():
        resource.prlimit(pid, kind, (most, most))


@pytest.fixture
def capped(cli):
    def run(*arguments, status=0):
        done = subprocess.run(
            [*STREAMGRADE, *arguments], capture_output=True, text=True, preexec_fn=cap, timeout=250
        )
        assert done.returncode == status, done.stderr[-1000:]
        return done.stdout + done.stderr

    return run


def padded(value, size):
    """JSON text of exactly this size."""
    return json.dumps(value | {"pad": "x" * (size - len(json.dumps(value | {"pad": ""})))})


def filled(head, item, tail, size=8 * MIB):
    return head + ",".join([item] * ((size - len(head) - len(tail)) // (len(item) + 1))) + tail


def workbook(last_row):
    book, packed = Workbook(), io.BytesIO()
    for row in (["id", "a"], ["d", "x"]):
        book.active.append(row)
    book.save(good := io.BytesIO())
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="2"', b'<row r="%d"' % last_row))
    return packed.getvalue()


def test_limits_of_a_record(cli, capped):
    def extended(raw):
        return json.dumps(trace(final=match() | {"more": "?"})).replace('"?"', raw)

    taken = [
        padded(trace(), 8 * MIB),
        json.dumps(trace(trialId="t" * 512, run="r" * 512)),
        *(extended("[" * depth + "]" * depth) for depth in (197, 100_000)),
        *(extended("9" * digits) for digits in (4000, MIB)),
    ]
    refused = [
        padded(trace(), 8 * MIB + 1),
        json.dumps(trace(trialId="t" * 513)),
        # One fault is reported, and not the millions that follow it.
        filled('{"caseId":"c","final":1,"calls":[', "1", "]}"),
        filled('{"caseId":"c","expected":{"kind":"match","allocations":[', "{}", "]}}", 4 * MIB),
    ]
    lines = "\n".join([*refused, *taken, json.dumps(label())])
    said = capped("ingest", cli.write(lines), "--skip-invalid")
    for reason in ("limit of 8 MiB", "at most 512 characters", "calls[0] is 1"):
        assert reason in said
    assert cli.outcomes("replay") == {"correct-match": len(taken)}


def test_many_ids_that_are_numbers_are_all_read_as_text(cli):
    items = [{"invoiceId": n, "amountMinor": 1.0} for n in range(5000)]
    final = match() | {"allocations": [i | {"invoiceId": str(i["invoiceId"])} for i in items]}
    records = [label(expected={"kind": "match", "allocations": items}), trace(final=final)]
    assert cli.outcomes("grade", cli.write(records)) == {"correct-match": 1}


def test_limits_of_a_request(start_server):
    server = start_server()
    cap(server.process.pid)

    def status(path, body, kind="application/json", is_packed=False):
        headers = {"Content-Type": kind} | ({"Content-Encoding": "gzip"} if is_packed else {})
        content = gzip.compress(body, 1) if is_packed else body
        return server.client.post(path, content=content, headers=headers).status_code

    halves = "\n".join(padded(trace(trialId=n), 8 * MIB - 1) for n in "ab").encode()
    spans = padded(export(agent(1)), 16 * MIB - 1).encode()
    for path, body in (("/v1/records", halves), ("/v1/traces", spans)):
        assert status(path, body + b"\n") == 200
        assert status(path, body + b"\n\n", is_packed=True) == 413
    # The records are bad, so that they are counted and not stored.
    assert [status("/v1/records", b"{}\n" * n) for n in (50_000, 50_001)] == [400, 413]
    empty_spans = filled(*json.dumps(export("?")).replace('"?"', "?{}?").split("?"), 16 * MIB)
    assert status("/v1/traces", empty_spans.encode()) == 400
    protobuf = "application/x-protobuf"
    assert [status("/v1/traces", packed_spans(n), protobuf) for n in (200_000, 200_001)] == [
        200,
        413,
    ]
    assert server.post(label()) == {"accepted": 1}


def packed_spans(count):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportTraceServiceRequest()
    request.resource_spans.add().scope_spans.add().MergeFromString(b"\x12\0" * count)
    return request.SerializeToString()


def test_limits_of_a_config(cli, capped):
    file = cli.write([trace()])
    lists = [f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    bomb = cli.config(f"task: [&a0 x, {', '.join(lists)}]")
    assert "aliases repeat over" in capped("grade", file, "--config", bomb, status=2)

    def said(config, status=2):
        return cli("grade", file, "--config", cli.config(config), status=status).err

    assert "aliases repeat over" in said("task: &a [*a]")
    assert "nested over 50" not in said("[" * 50 + "]" * 50)
    assert "nested over 50" in said("[" * 51 + "]" * 51)
    assert "not valid YAML" in said("derive_categories: !!bool maybe")
    said(f"allowed_tools: [&a {'x' * 999}{', *a' * 1000}]", 0)
    said(f"allowed_tools: [&a {'x' * 999}{', *a' * 1001}]")
    for count, status in ((500, 0), (501, 2)):
        said(
            json.dumps({"task": "extract", "fields": {f"f{n}": "text" for n in range(count)}}),
            status,
        )


def test_row_past_the_end_of_a_sheet_is_refused(cli, capped):
    options = ["ingest", "--config", cli.config(EXTRACT), "--gold"]
    assert "1,048,576" in capped(*options, cli.write(workbook(10**10)), status=2)


def test_short_rows_under_a_very_wide_header_are_refused(cli, capped):
    header = ",".join(["id", "a", *map(str, range(5000))])
    table = cli.write(header + "".join(f"\nd{n},x" for n in range(30_000)))
    said = capped("ingest", "--config", cli.config(EXTRACT), "--gold", table, status=2)
    assert "5,002 columns" in said


@slow
def test_limits_of_a_table(cli, capped):
    options = ["ingest", "--config", cli.config(EXTRACT), "--gold"]
    assert "1 label" in capped(*options, cli.write(workbook(1_048_576)))
    rows = "id,a\n" + "".join(f"{n},x\n" for n in range(2_000_001))
    assert "2,000,000 rows" in capped(*options, cli.write(rows), status=2)
    book = cli.folder / cli.write(workbook(2))
    with (
        zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("x", "w") as part,
    ):
        for _ in range(1024):
            part.write(bytes(MIB))
    assert "over 1 GiB" in capped(*options, book, status=2)


@slow
def test_limit_of_an_exported_request(cli, capped):
    under, over = (cli.write(padded(export(agent(1)), 128 * MIB + more)) for more in (0, 1))
    assert "1 trace" in capped("ingest", under)
    assert "limit of 128 MiB" in capped("ingest", over, status=2)
