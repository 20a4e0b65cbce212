"""A disk that is really full: a small tmpfs, with a file that takes all but a few pages."""

import json
import os
import random
import shutil
import subprocess

import pytest
from faults.checks import assert_recovered, in_log
from faults.counts import FREE_PAGES
from faults.reference import Reference, make_history
from faults.victims import status_here

from streamgrade import Recorder
from support.records import match, trace


class SmallDisk:
    def __init__(self, folder):
        self.store, self._ballast = folder / "store", folder / "ballast"

    def fill(self, free_pages=0):
        self.free()
        size = shutil.disk_usage(self._ballast.parent).free
        self._ballast.write_bytes(bytes(size - free_pages * 4096))

    def free(self):
        self._ballast.unlink(missing_ok=True)


@pytest.fixture
def small(tmp_path):
    (folder := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs; test_nth_write.py imitates a full disk")
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.timeout(3600)
def test_commands_say_that_the_disk_is_full_and_finish_once_it_is_not(cli, small, capsys):
    rng, reference, refused = random.Random(0), Reference(), set()
    for free_pages in FREE_PAGES:
        records, erased = make_history(rng, 20, f"{free_pages}-"), f"{free_pages}-0"
        for command in (
            ["ingest", cli.write(records)],
            ["consume", "--once"],
            ["erase", "--case", erased],
        ):
            small.fill(free_pages)
            capsys.readouterr()
            status = status_here(*command, "--store", small.store)
            small.free()
            if status:
                assert (status, "space" in (said := capsys.readouterr().err)) == (2, True), said
                refused.add(command[0])
                cli(*command, "--store", small.store)
        reference.take(records)
        reference.erase(erased)
        assert_recovered(small.store, reference)
    assert refused == {"ingest", "consume", "erase"}


def test_serve_refuses_and_a_recorder_holds_on_until_there_is_room(cli, small, start_server):
    records = make_history(random.Random(0), 30)
    server = start_server("--store", small.store)
    server.post(*records[:5])
    with Recorder(small.store) as recorder:
        small.fill()
        answer = server.client.post("/v1/records", content="\n".join(map(json.dumps, records)))
        assert (answer.status_code, "Retry-After" in answer.headers) == (503, True)
        with recorder.trial("held", trial_id="1") as trial:
            trial.call("escalate", {})
            trial.final = match()
        assert not recorder.flush(0.2)
        assert in_log(small.store, records) == records[:5]
        small.free()
        server.post(*records[5:])
        assert recorder.flush(60)
    server.kill()
    cli("consume", "--once", "--store", small.store)
    held = trace("held", trialId="1", mode="shadow")
    assert_recovered(small.store, Reference([*records, held]))
