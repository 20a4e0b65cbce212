"""POST /v1/records, against a real `serve` process."""

import gzip
import http.client
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from streamgrade.intake.posted import MAX_POSTED_RECORDS
from streamgrade.store.directory import Store
from streamgrade.web.bodies import MAX_BODY_BYTES
from support.processes import wait_until
from support.records import case, expect, label, match, trace

GZIP = {"Content-Encoding": "gzip"}


def trial(case_id="c", **more):
    return trace(case_id, **{"trialId": "t", **more})


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def graded(cli, *options):
    cli("consume", "--once", *options)
    return cli.outcomes()


def test_every_form_of_body_is_stored_and_a_retry_counts_once(cli, start_server):
    server = start_server()
    pairs = [(trial(f"c{n}"), label(f"c{n}")) for n in range(6)]
    bodies = [
        (lines(*pairs[0]), {}),
        (json.dumps(pairs[1]), {"Content-Type": "application/json"}),
        (json.dumps(pairs[2], indent=2), {}),
        (b"\xef\xbb\xbf" + lines(*pairs[3]).replace(b"\n", b"\r\n\r\n"), {}),
        (gzip.compress(lines(*pairs[4])), GZIP),
        (b"".join(gzip.compress(lines(record)) for record in pairs[5]), GZIP),
    ]
    for content, headers in bodies * 2:
        assert server.post(content=content, headers=headers) == {"accepted": 2}
    assert server.post(content=json.dumps(trial("alone"), indent=2)) == {"accepted": 1}
    assert server.post(content=iter(lines(trial("chunked")).partition(b","))) == {"accepted": 1}
    assert server.post(content="") == server.post(content="[]") == {"accepted": 0}
    assert graded(cli) == {"correct-match": 6, "pending": 2}
    assert cli.json("dead-letters") == []

    server.post(trial("c0", final=match("INV-9")))
    assert graded(cli) == {"correct-match": 6, "pending": 2}
    assert "the first stands" in cli.json("dead-letters")[0]["reason"]
    assert "dead-letters" in server.output

    server.post(trial("good"), trial("bad", costUsd="free"), status=400)
    assert graded(cli) == {"correct-match": 6, "pending": 2}


def test_a_retried_label_undoes_no_correction_but_a_new_request_does(cli, start_server):
    server = start_server()
    server.post(trial())
    for request in (label(), label(invoice="INV-2"), label()):
        server.post(request)
    assert graded(cli) == {"wrong-match-auto": 1}
    server.post(label(), headers={"Idempotency-Key": "1"})
    assert graded(cli) == {"correct-match": 1}
    server.post(label(invoice="INV-2"), headers={"Idempotency-Key": "2"})
    server.post(label(), headers={"Idempotency-Key": "1"})
    assert graded(cli) == {"wrong-match-auto": 1}


def test_the_query_and_the_requests_cases_fill_in_what_traces_leave_out(cli, start_server):
    server = start_server()
    server.post(case(setVersion="v1", expected=expect()))
    query = {"run": "old", "mode": "offline"}
    server.post(case(setVersion="v2", expected=expect("INV-2")), trial(), params=query)
    server.post(trial(trialId="u"), params={"setVersion": "v1"})
    cli("consume", "--once")
    assert cli.outcomes("report", "--run", "old") == {"wrong-match-auto": 1}
    assert cli.outcomes("report", "--run", "default") == {"correct-match": 1}
    assert cli.json("incidents") == []
    assert '"Mode"' in server.post(trial(), params={"Mode": "offline"}, status=400)["error"]
    assert "mode is" in server.post(trial(), params={"mode": "dry"}, status=400)["error"]


@pytest.mark.parametrize(
    ("body", "line", "record", "field"),
    [
        (lines(trial()) + b"\n" + lines(trial(costUsd="free")), 3, 2, "costUsd"),
        (lines(trace()), 1, 1, "trialId"),
        (lines(trial(trialId="")), 1, 1, "trialId"),
        (json.dumps([label(), trial(calls=[{}])]).encode(), 1, 2, "calls[0].name"),
        (lines(label(expected={"kind": "match"})), 1, 1, "expected.allocations"),
        (lines(trial(at="9999-01-01")), 1, 1, "at"),
        (lines(trial(), [1]), 2, 2, None),
        (lines(trial()) + b'{"caseId": ', 2, 2, None),
        (b'[{"id": "c"},\n{"id": "d"', 2, None, None),
        (lines(trial()) + '{"id": "é"}'.encode("cp1252"), 2, None, None),
        (gzip.compress(b"", mtime=0), 1, None, None),
        (b"PK\x03\x04", 1, None, None),
    ],
    ids=count(),
)
def test_a_bad_record_is_named_by_line_and_field(shared_server, body, line, record, field):
    answer = shared_server.post(content=body, status=400)
    (problem,) = answer["problems"]
    assert (problem["line"], problem["record"], problem["field"]) == (line, record, field)
    assert answer["error"].startswith(f"line {line}")
    assert (field or "") in answer["error"]
    assert "--" not in answer["error"]


def test_problems_are_numbered_through_the_whole_body_and_bounded(shared_server):
    answer = shared_server.post(*[case()] * 5001, *[{}] * 200, status=400)
    assert [problem["record"] for problem in answer["problems"]] == list(range(5002, 5102))


def test_a_body_over_the_limit_is_refused_before_it_is_sent(shared_server):
    address = shared_server.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("POST", "/v1/records", headers={"Content-Length": MAX_BODY_BYTES + 1})
        assert connection.getresponse().status == 413


def test_limits_hold_however_the_body_comes(shared_server):
    post, megabyte = shared_server.post, b" " * 2**20
    assert "16 MiB" in post(content=iter([megabyte] * 17), status=413)["error"]
    assert "16 MiB" in post(content=gzip.compress(megabyte) * 17, headers=GZIP, status=413)["error"]
    assert "50,000" in post(content=b"{}\n" * (MAX_POSTED_RECORDS + 1), status=413)["error"]
    assert "8 MiB" in post(trial(final="x" * 2**23), status=400)["error"]
    assert post(content=gzip.compress(lines(trial(final="x" * 8_000_000))), headers=GZIP)
    for broken in (gzip.compress(lines(trial()))[:-4], lines(trial()), b""):
        assert "gzip" in post(content=broken, headers=GZIP, status=400)["error"]
    post(trial(), headers={"Content-Encoding": "br"}, status=415)


def test_every_acknowledged_record_survives_a_kill(cli, start_server):
    server, acknowledged, sent = start_server(), [], []

    def send(client):
        with suppress(httpx.TransportError):
            for number in count():
                sent.append(case_id := f"{client}-{number}")
                server.post(trial(case_id), label(case_id))
                acknowledged.append(case_id)

    with ThreadPoolExecutor(8) as pool:
        clients = pool.map(send, range(8))
        try:
            wait_until(lambda: len(acknowledged) >= 100)
        finally:
            server.kill()
        list(clients)
    with closing(Store(cli.store).open_log()) as log:
        assert {len(log.history(case_id)) for case_id in acknowledged} == {2}

    restarted = start_server()
    for case_id in sent:
        restarted.post(trial(case_id), label(case_id))
    assert graded(cli) == {"correct-match": len(sent)}
    assert cli.json("dead-letters") == []


def test_records_go_on_to_kafka_before_they_are_acknowledged(cli, start_server, kafka):
    server = start_server(*kafka, "--store", "gateway")
    for _ in range(2):
        server.post(*(make(f"c{n}") for n in range(30) for make in (trial, label)))
    server.post(label("c0", "INV-2"))
    server.kill()
    assert graded(cli, *kafka) == {"correct-match": 29, "wrong-match-auto": 1}
    assert cli.json("dead-letters") == []
    assert Store(cli.folder / "gateway").partitions() == []


def test_a_running_consumer_grades_what_is_posted(start_consumer, start_server):
    consumer = start_consumer()
    consumer.metrics()
    server = start_server()
    server.post(trial(), label(invoice="INV-2"))
    assert consumer.metrics_when(lambda metrics: metrics.sum("open_incidents") == 1)
    assert "No consumer" not in server.output


def test_a_retry_brings_no_erased_case_back(cli, start_server):
    server, private = start_server(), trial("gone", final="Paid by Zebedee Quill")
    server.post(private)
    cli("erase", "--case", "gone")
    server.post(private, trial("kept"))
    assert graded(cli) == {"pending": 1}
    assert "Dropped 1 record" in server.output
    files = (path for path in cli.store.rglob("*") if path.is_file())
    assert not any(b"Zebedee" in path.read_bytes() for path in files)


def test_nothing_is_acknowledged_into_a_log_that_nobody_will_read(cli, start_server):
    server = start_server()
    Store(cli.store).update_settings(kafka={"hosts": "127.0.0.1:1", "topic": "t"})
    assert "Restart" in server.post(trial(), status=503)["error"]
    shutil.rmtree(cli.store)
    assert "no store" in server.post(trial(), status=503)["error"]
    cli.ingest(label())
    server.post(trial())
    assert graded(cli) == {"correct-match": 1}


@pytest.mark.skipif(not Path("/proc").exists(), reason="the workers are found through /proc")
def test_request_whose_worker_dies_can_be_sent_again(cli, start_server):
    server = start_server()
    first, second = ([trial(f"{name}{n}") for n in range(200)] for name in "ab")
    server.post(*first)
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    for child in " ".join((thread / "children").read_text() for thread in threads).split():
        if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text():
            os.kill(int(child), signal.SIGKILL)
    assert "worker process died" in str(server.post(*second, status=503))
    assert server.post(*second) == {"accepted": 200}
    cli("consume", "--once")
    assert cli.outcomes() == {"pending": 400}
