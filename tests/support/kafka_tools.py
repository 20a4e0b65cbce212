"""Using a test's topic as other Kafka clients would. `options` is the `kafka` fixture."""

import json
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from streamgrade.clock import now_micros
from streamgrade.intake.records import Defaults, convert


def admin_of(options):
    return closing(KafkaAdminClient(bootstrap_servers=options[1]))


def create_topic(options, partitions=1, **configs):
    configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
    topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
    with admin_of(options) as admin:
        admin.create_topics({options[3]: topic}, wait_for_metadata=True)


def message_of(record):
    entry = convert(json.dumps(record), Defaults(now_micros())).entry
    return entry.case_id, entry.message


def publish(options, keyed_messages, partition=None, **settings):
    """Publish with kafka-python's own partitioner, unless `partition` is given."""
    with closing(KafkaProducer(bootstrap_servers=options[1], **settings)) as producer:
        for key, message in keyed_messages:
            producer.send(options[3], message, key.encode(), partition=partition).get(30)


def values_in(options):
    partition, values = TopicPartition(options[3], 0), []
    with closing(KafkaConsumer(bootstrap_servers=options[1], fetch_max_wait_ms=50)) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        while len(values) < consumer.end_offsets([partition])[partition]:
            values += [record.value for record in consumer.poll(500).get(partition, ())]
    return values
