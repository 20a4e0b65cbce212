"""Real SIGKILLs, at a seeded write or a moment after it, and many writers at once."""

import json
import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import pytest
from faults.checks import assert_recovered, assert_report, in_log
from faults.counts import KILLS_OF_EACH
from faults.reference import Reference, make_history
from faults.victims import command, record, running, status_of

from support.processes import wait_until

KILLED = -signal.SIGKILL
CLIENT = httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"})


def url_of(server):
    """Return None if it died first."""

    def announced():
        return re.search(r"Serving on ([^\s;]+)", server.output.read_text())

    wait_until(lambda: announced() or not server.is_alive())
    return announced() and announced()[1]


def post_each(url, records):
    """Return those that were acknowledged."""
    acknowledged = []
    with suppress(httpx.TransportError):
        for each in records if url else ():
            CLIENT.post(f"{url}/v1/records", content=json.dumps(each)).raise_for_status()
            acknowledged.append(each)
    return acknowledged


def for_recorder(records):
    return [r | {"mode": "shadow"} if "final" in r else r for r in records if "id" not in r]


def kill_ingest(cli, reference, records, death):
    file = cli.write(records)
    if (status := status_of(cli.folder, command, "ingest", file, death=death)) == KILLED:
        cli("ingest", file)
    reference.take(records)
    return status


def kill_serve(cli, reference, records, death):
    with running(cli.folder, command, "serve", "--port", 0, death=death) as server:
        acknowledged = post_each(url_of(server), records)
        is_cut_short = acknowledged != records
    assert in_log(cli.store, acknowledged) == acknowledged
    cli.ingest(*records[max(0, len(acknowledged) - 1) :])
    reference.take(records)
    assert server.exitcode == KILLED
    return KILLED if is_cut_short else 0


def kill_recorder(cli, reference, records, death):
    records, notes = for_recorder(records), cli.folder / cli.write("")
    status = status_of(cli.folder, record, records, notes, death=death)
    taken = len(notes.read_text().split())
    cli("consume", "--once")
    # Nothing is sent again. The one that it was killed in may have reached the spool.
    stored = cli.json("verify")["events"] - sum(map(len, reference.cases.values()))
    assert stored in (taken, taken + 1)
    reference.take(records[:stored])
    return status


def kill_consumer(cli, reference, records, death):
    if len(records) % 2:
        reference.threshold = 0.95 if reference.threshold == 0.9 else 0.9
    config = cli.config(f"threshold: {reference.threshold}")
    cli.ingest(*records)
    reference.take(records)
    status = status_of(cli.folder, command, "consume", "--once", "--config", config, death=death)
    cli("consume", "--once", "--config", config)
    return status


def kill_replay(cli, reference, records, death):
    cli.feed(*records)
    reference.take(records)
    config = cli.config("{threshold: 0.96, policy: {}}")
    replay = ["replay", "--config", config, "--name", config]
    status = status_of(cli.folder, command, *replay, death=death)
    resumed = cli.json(*replay)
    assert_report(resumed, reference.trials(0.96))
    assert_report(resumed["live"], reference.trials())
    return status


# With about how many writes each makes.
VICTIMS = {
    kill_ingest: 45,
    kill_serve: 150,
    kill_recorder: 150,
    kill_consumer: 250,
    kill_replay: 30,
}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kill", VICTIMS)
def test_nothing_acknowledged_is_lost_to_a_sigkill(cli, monkeypatch, kill):
    # A resumed replay has many small parts, which don't repay starting workers.
    monkeypatch.setattr("streamgrade.replay.units.cores", lambda: 1)
    rng, reference, kills = random.Random(kill.__name__), Reference(), 0
    cli.feed(*(first := make_history(rng, 8)))
    reference.take(first)
    for number in count():
        death = rng.randint(1, VICTIMS[kill]), rng.choice([0, 0, rng.random() / 500])
        # One that finished before its death came is checked too, and not counted.
        kills += kill(cli, reference, make_history(rng, 4, f"round{number}-"), death) == KILLED
        cli("consume", "--once")
        assert_recovered(cli.store, reference)
        if kills == KILLS_OF_EACH:
            break
        assert number < 10 + 4 * KILLS_OF_EACH


def test_eight_writers_at_once_beside_a_consumer_and_readers(cli):
    rng = random.Random(8)
    shared = make_history(rng, 10, "shared")
    own = [make_history(rng, 15 * KILLS_OF_EACH, f"writer{n}-") for n in range(8)]
    own[3:6] = map(for_recorder, own[3:6])
    with ExitStack() as processes:

        def start(*work):
            return processes.enter_context(running(cli.folder, *work))

        # They race to create the store, too.
        servers = [start(command, "serve", "--port", 0) for _ in own[6:]]
        writers = [start(command, "ingest", cli.write(records + shared)) for records in own[:3]]
        writers += [start(record, records, cli.write("")) for records in own[3:6]]
        consumer = start(command, "consume", "--metrics-port", 0)
        with ThreadPoolExecutor(2) as clients:
            posted = [records + shared for records in own[6:]]
            answers = clients.map(lambda s, records: post_each(url_of(s), records), servers, posted)
            wait_until(lambda: "Metrics" in consumer.output.read_text())
            seen = []
            while any(writer.is_alive() for writer in writers):
                seen.append(cli.json("report")["trials"])
                assert cli.json("verify")["findings"] == []
            assert list(answers) == posted
        assert [writer.exitcode for writer in writers] == [0] * 6
        assert seen == sorted(seen)
        wait_until(lambda: not cli.json("report")["events_behind"])
        assert_recovered(cli.store, Reference(each for part in (shared, *own) for each in part))
