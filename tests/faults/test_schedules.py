"""However a history is reordered, resent and interrupted, it comes to what the reference says."""

import errno
import random
import shutil
from contextlib import closing

import pytest
from faults.checks import assert_metrics, assert_recovered, assert_report
from faults.counts import SCHEDULES
from faults.reference import INCIDENTS, make_history
from faults.world import World

from streamgrade.stream import batch
from streamgrade.stream.metrics.endpoint import metrics_text
from support.processes import Metrics


def play(world, rng, unsent, cases):
    """Return the outcomes whose open incidents the reference knows exactly."""
    sent, paged_for = [], INCIDENTS

    def maybe_fail(writes):
        if rng.random() < 0.3:
            error = rng.choice([errno.EIO, errno.ENOSPC])
            world.disk.fail(rng.randint(1, writes), error, lasts=rng.random() < 0.7)

    while unsent:
        some = [unsent.pop() for _ in range(min(len(unsent), rng.choice([1, 3, 8, cases])))]
        some += rng.sample(sent, min(len(sent), rng.randrange(3)))
        maybe_fail(25 if sent else 120)
        if not world.send(some):
            unsent += some
            rng.shuffle(unsent)
            continue
        sent += some
        for _ in range(rng.randrange(3)):
            maybe_fail(rng.choice([10, 40, 150]))
            world.step()
        chance = rng.random()
        if chance < 0.1:
            world.close()
        elif chance < 0.25:
            maybe_fail(30)
            world.acknowledge(lambda _: rng.random() < 0.7)
        elif chance < 0.31:
            maybe_fail(25)
            world.erase(f"c{rng.randrange(cases)}")
        elif chance < 0.36:
            shutil.rmtree(rng.choice([*world.root.glob("views/*"), "none"]), ignore_errors=True)
        elif chance < 0.44:
            world.catch_up()
            world.switch(rng.choice([0.5, 0.9, 0.95]))
            maybe_fail(200)
            assert world.catch_up() or world.catch_up()
        elif chance < 0.48:
            # What the outgoing version has paged for now depends on how far it gets meanwhile.
            world.switch(rng.choice([0.5, 0.9, 0.95]))
            paged_for = ("forbidden",)
    return paged_for


@pytest.mark.parametrize("seed", range(SCHEDULES))
def test_schedule_of_crashes_resends_and_reordering(cli, root, disk, monkeypatch, seed):
    rng, is_thorough = random.Random(seed), seed % 50 < 3
    # A large one has several pages of rows, and is read through the commands too.
    cases = 40 if is_thorough else 5
    monkeypatch.setattr(batch, "_MOST_EVENTS", rng.choice([cases // 2, cases * 2, 1000]))
    # So that a batch takes several reads, and its rows several writes.
    monkeypatch.setattr(batch, "BACKLOG_READ_EVENTS", cases)
    monkeypatch.setattr("streamgrade.store.rows._PAGES_AT_ONCE", 1)
    with closing(World(root, disk)) as world:
        paged_for = play(world, rng, make_history(rng, cases, amends=True), cases)
        world.catch_up()
        reference, metrics = world.reference, Metrics(metrics_text(world.consumer).decode())
    assert_metrics(metrics, reference, paged_for == INCIDENTS)
    assert_recovered(root, reference, paged_for)
    if is_thorough:
        assert_report(cli.json("report"), reference.trials())
        assert_report(replayed := cli.json("replay"), reference.trials())
        assert_report(cli.json("replay", "--threshold", "0.96"), reference.trials(0.96))
        assert replayed["flips"] == []
