"""Each operation is run over and over from the same files, with a later write failing each time."""

import copy
import errno
import shutil
from itertools import count

import pytest
from faults.checks import assert_recovered
from faults.counts import WRITE_STRIDE
from faults.world import World

from support.records import ago, expect, label, match, trace

THEN = ago(hours=9)
FIRST = [
    {"id": "a", "category": "fx", "at": THEN, "expected": expect("INV-2")},
    *(
        trace(case_id, trialId="1", mode="shadow", at=THEN, final=match(confidence=0.92))
        for case_id in "abcd"
    ),
    *(label(case_id, "INV-2", at=THEN) for case_id in "bc"),
]
SECOND = [
    label("a", at=ago(hours=1)),
    {"caseId": "d", "lateFor": "1", "calls": [{"name": "write_off"}]},
    FIRST[1],
]


def switch(world):
    world.switch(0.95)
    return consume(world)


def consume(world):
    return world.catch_up(then_stop=True)


STORY = {
    "create the store": lambda world: world.send(FIRST),
    "build a view": consume,
    "append": lambda world: world.send(SECOND),
    "regrade": consume,
    "acknowledge": lambda world: world.acknowledge(lambda incident: incident.case_id == "d"),
    "close the incident": consume,
    "switch version": switch,
    "announce an erasure": lambda world: world.erase("b"),
    "erase": consume,
}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("fault", ["one write fails", "the disk stays full"])
@pytest.mark.parametrize("name", STORY)
def test_failure_at_the_nth_write_for_every_n(root, disk, name, fault, record_property):
    world, before = World(root, disk), root.with_name("before")
    root.mkdir()
    for earlier in list(STORY)[: list(STORY).index(name)]:
        assert STORY[earlier](world)
    root.rename(before)
    lasts, failures = fault == "the disk stays full", 0
    for n in count(1 + lasts * min(2, WRITE_STRIDE - 1), WRITE_STRIDE):
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(before, root)
        trying = World(root, disk, copy.deepcopy(world.reference))
        disk.fail(n, errno.ENOSPC if lasts else errno.EIO, lasts)
        # Whatever was acknowledged is not sent again.
        assert STORY[name](trying) or STORY[name](trying), n
        if not trying.failures:
            break
        failures += 1
        assert consume(trying), n
        assert_recovered(root, trying.reference)
    assert failures
    record_property("failed_writes", failures)
