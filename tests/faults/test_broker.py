"""With Kafka. tests/kafka_transport/test_groups.py also kills a broker, under a failover."""

import random

import pytest
from faults.checks import assert_recovered
from faults.counts import IS_FULL
from faults.reference import Reference, make_history

from support.processes import wait_until
from support.services import Broker


def test_partition_whose_log_is_damaged_is_copied_from_the_topic_again(cli, kafka):
    records = make_history(random.Random(0), 30)
    cli.ingest(*records, options=kafka)
    cli("consume", "--once", *kafka)
    (cli.store / "log/2.db").write_bytes(b"?" * 8192)
    assert "move .streamgrade/log/2.db* out" in cli("verify", status=1).out
    (cli.store / "log/2.db").unlink()
    assert cli.json("report")["missing_partitions"] == [2]
    cli("consume", "--once")
    assert_recovered(cli.store, Reference(records))


@pytest.mark.skipif(not IS_FULL, reason="it restarts a broker; run `make faults`")
@pytest.mark.timeout(900)
def test_nothing_acknowledged_is_lost_to_a_broker_outage(
    cli, tmp_path, start_consumer, start_server
):
    records = make_history(random.Random(0), 60)
    parts = [records[start::4] for start in range(4)]
    with Broker(tmp_path / "broker") as broker:
        kafka = ["--kafka", broker.address]
        cli.ingest(*parts[0], options=kafka)
        consumer, server = start_consumer(*kafka), start_server(*kafka)
        server.post(*parts[1])
        broker.kill()
        consumer.metrics_when(lambda m: m.sum("broker_up") == 0)
        server.post(*parts[2], status=503, timeout=300)
        cli("ingest", file := cli.write(parts[3]), *kafka, status=2)
        broker.start()
        cli("ingest", file, *kafka)
        server.post(*parts[2])
        wait_until(lambda: cli.json("verify")["events"] == len(records), 300)
        consumer.metrics_when(lambda m: m.sum("lag_events") == 0 and m.sum("partition_served") == 6)
        assert_recovered(cli.store, Reference(records))
