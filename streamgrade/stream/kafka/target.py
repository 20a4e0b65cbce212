"""Which topic, on which cluster. It holds no secret, so a store can remember it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from streamgrade.errors import StreamgradeError

DEFAULT_TOPIC = "streamgrade"

_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?")


class Target(NamedTuple):
    hosts: str
    topic: str
    config_file: str | None = None


def choose_target(
    hosts: str | None,
    topic: str | None,
    config_file: Path | None,
    remembered: Mapping[str, Any] | None = None,
) -> Target | None:
    """Fill in what was not given from what a store remembers. None means the embedded log."""
    remembered = remembered or {}
    hosts = hosts or remembered.get("hosts")
    if not hosts:
        if topic or config_file:
            raise StreamgradeError("A topic or a Kafka config needs brokers. Name them too.")
        return None
    hosts = ",".join(host.strip() for host in hosts.split(",") if host.strip())
    if not all(map(_HOST.fullmatch, hosts.split(","))):
        # Not quoted, since a URL may hold a password.
        raise StreamgradeError("The Kafka brokers must be HOST:PORT, with commas between them.")
    topic = topic or remembered.get("topic") or DEFAULT_TOPIC
    if not _TOPIC.fullmatch(topic):
        raise StreamgradeError(
            f"{topic!r} is not a topic's name. Use letters, digits, dots, dashes and underscores."
        )
    # Until its first contact with a topic, a store can still be pointed at another.
    if remembered.get("partitions") and topic != remembered["topic"]:
        raise StreamgradeError(
            f"The store is fed from the topic {remembered['topic']}. Check the name {topic}, or "
            "use another store for it."
        )
    path = str(config_file.absolute()) if config_file else remembered.get("config_file")
    return Target(hosts, topic, path)
