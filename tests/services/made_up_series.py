"""Input for promtool's tests of rules.

A series is in promtool's notation: `1x9` is ten samples of 1, `_` is a missed scrape.
"""

import json
import re

GROUP = {"run": "r", "mode": "live", "category": "fx"}
WHERE = "category fx of run r (live)"
CONSUMER = {"job": "streamgrade", "instance": "a"}
JOB = {"job": "streamgrade"}


def series(name, values, instance="a", job="streamgrade", **labels):
    pairs = {"job": job, "instance": instance, **labels}.items()
    selector = ",".join(f"{key}={json.dumps(str(value))}" for key, value in pairs)
    prefix = "" if name == "up" else "streamgrade_"
    return {"series": f"{prefix}{name}{{{selector}}}", "values": values}


def serving(partition, values, instance="a", of=2, **labels):
    """A consumer's claim on a partition. It exports the total whenever it answers at all."""
    total = re.sub(r"(?<!\S)[01]", str(of), values)
    return [
        series("partition_served", values, instance, partition=partition, **labels),
        series("partitions", total, instance, **labels),
    ]


def incidents(counts, newest, instance="a", outcome="wrong-match-auto", partition=0, **labels):
    labels = GROUP | {"outcome": outcome} | labels
    return [
        series("open_incidents", counts, instance, **labels),
        series(
            "newest_incident_timestamp_seconds", newest, instance, partition=partition, **labels
        ),
    ]


def paged(count, newest, what="Confident wrong match", **labels):
    """`newest` is the sum of each partition's newest time, in seconds."""
    labels = JOB | GROUP | {"newest": str(round(newest * 10**6))} | labels
    return [(labels, f"{what} in category {labels['category']} of run r (live): {count} open")]
