"""Erasure and retention through a topic."""

from contextlib import closing

import pytest

from streamgrade.grading.config import parse_config
from streamgrade.replay import cluster, regrade
from streamgrade.replay.scope import Selection
from streamgrade.store.directory import Store
from streamgrade.stream.kafka import copying
from streamgrade.stream.kafka.copying import partition_ends
from streamgrade.stream.kafka.target import Target
from streamgrade.stream.kafka.topic import partition_of
from support.erasing import files_with, secret_records
from support.processes import wait_until
from support.records import ago, trace

# One in each partition.
SECRETS = list({partition_of(f"quokka{n}", 6): f"quokka{n}" for n in range(60)}.values())


def is_erased(root):
    store = Store(root)
    for partition in store.partitions():
        with closing(store.open_log(partition)) as log:
            if not (log.erasing().noted and log.erasing().is_done):
                return False
    return True


def test_every_consumer_erases_and_no_rebuild_or_resend_undoes_it(cli, kafka, start_consumer):
    secrets = [record for case_id in SECRETS for record in secret_records(case_id)]
    cli.ingest(*secrets, trace("kept"), options=kafka)
    first = start_consumer(*kafka, "--store", "first")
    first.metrics_when(lambda m: m.sum("open_incidents") == 6)
    # The first keeps its copies of the partitions that go to the second.
    second = start_consumer(*kafka, "--store", "second")
    for consumer in (first, second):
        consumer.metrics_when(lambda m: m.sum("partition_served") == m.sum("open_incidents") == 3)

    cli("erase", *kafka, "--store", "third", *(f"--case={case_id}" for case_id in SECRETS))
    cli.ingest(*secrets, options=kafka)
    for name, consumer in (("first", first), ("second", second)):
        wait_until(lambda name=name: is_erased(cli.folder / name))
        assert consumer.metrics().sum("open_incidents") == 0
        assert files_with(cli.folder / name) == []
    assert first.metrics().sum("trials") + second.metrics().sum("trials") == 1

    cli("consume", "--once", *kafka, "--group", "rebuilt")
    assert files_with(cli.store) == []
    assert cli.outcomes() == {"pending": 1}
    assert "Published 0" in cli.ingest(*secrets).out


def test_expiry_outlasts_its_rule_in_a_rebuild_and_in_a_dask_workers_share(cli, kafka):
    cli.ingest(*secret_records(at=ago(days=40))[:2], trace("kept"), options=kafka)
    cli("retention", "--keep", "30d", *kafka, "--store", "elsewhere")
    cli("consume", "--once", *kafka)
    assert files_with(cli.store) == []
    cli("retention", "--off")

    cli("consume", "--once", *kafka, "--store", "rebuilt", "--group", "rebuilt")
    assert files_with(cli.folder / "rebuilt") == []
    assert cli.outcomes("report", "--store", "rebuilt") == {"pending": 1}

    # Read in several batches, as a long partition is, the case is stored before its erasure.
    target, config = Target(kafka[1], kafka[3]), parse_config(None)
    question, version = regrade.ask(config, None, None, Selection()), Store(cli.store).versions()[0]
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(copying, "BATCH_EVENTS", 1)
        shares = [
            cluster._share_of(target, partition, end, config, [], question, version, None)
            for partition, end in partition_ends(target).items()
        ]
    assert [case_id for share in shares for case_id in share.new.trials["case_id"]] == ["kept"]
