"""The `erase` and `retention` commands."""

import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamgrade.cli.options import Kafka, KafkaConfig, StoreDir, Topic
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.store.directory import Store
    from streamgrade.stream.kafka.target import Target

_DAY_SECONDS = 86_400
_UPGRADE = "streamgrade 0.1.0 refuses this store. Upgrade any agent that still records with it."


def erase(
    case: Annotated[
        list[str], typer.Option(metavar="ID", help="The case id. Repeat it for several.")
    ],
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Remove a case from the store for good, and drop its later records. It asks no question."""
    from streamgrade.erasure.expiring import NAMELESS_DAYS
    from streamgrade.erasure.request import erase_cases
    from streamgrade.events.problems import quote
    from streamgrade.intake.sinks import target_of

    if not all(map(str.strip, case)):
        raise StreamgradeError("--case is empty. Name the case to erase.")
    "".join(case).encode()  # Refuses an argument that is not Unicode.
    target = target_of(store, kafka, topic, kafka_config)
    opened = _opened(store, target)
    is_first = not opened.has_erasures()
    events = erase_cases(opened, target, list(dict.fromkeys(case)))
    if is_first and opened.has_erasures():
        say(f"From now on, {_UPGRADE}")
        say(
            "No erasure can find a broken record that names no case, so consumers now remove "
            f"those after {NAMELESS_DAYS} days."
        )
    for case_id in (case_id for case_id, count in events.items() if not count):
        say(f"This store had no events of {quote(case_id)}. Any that come later are dropped.")
    print(f"Erased {counted(len(events), 'case')}, with {counted(sum(events.values()), 'event')}.")
    if target:
        say(
            f"Each consumer of {target.topic} erases its own copy when it reads this. The topic "
            "itself keeps the events until its retention.ms removes them."
        )


def retention(
    keep: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Erase cases that have been quiet this long, as in 90d."),
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Keep every case from now on.")] = False,
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Show or set how long cases are kept. Consumers apply the rule; it is off until set."""
    from streamgrade.erasure.announcing import announce, retention_rule
    from streamgrade.erasure.expiring import Rule
    from streamgrade.events.times import format_time
    from streamgrade.intake.sinks import target_of

    if keep is not None and off:
        raise StreamgradeError("Pass --keep or --off, and not both.")
    if keep is None and not off:
        seconds = _standing_seconds(store)
    else:
        seconds = 0 if keep is None else _read_age(keep)
        target = target_of(store, kafka, topic, kafka_config)
        opened = _opened(store, target, may_create=True)
        announce(opened, target, [retention_rule(seconds)])
        if seconds and not opened.has_erasures():
            say(f"Once a case has expired, {_UPGRADE}")
        if seconds:
            oldest = format_time(Rule(keep_seconds=seconds).cutoff())[:10]
            say(
                f"Cases with no record since {oldest} will be erased for good. A consumer does it "
                "now and once a day; so does `streamgrade consume --once`."
            )
    if seconds:
        age = counted(round(seconds / _DAY_SECONDS), "day")
        print(f"A case is erased {age} after its newest record, unless it has an open incident.")
    else:
        print("Retention is off: every case is kept.")


def _opened(root: Path, target: "Target | None", may_create: bool = False) -> "Store":
    from streamgrade.store.directory import Store

    # A mistyped --store must not look like a success. An agent's may hold nothing but a spool.
    if not (target or may_create or any(root.glob("spool*"))):
        Store(root)
    return Store.open_for_writing(root)


def _read_age(text: str) -> int:
    """Minutes are refused, since 6m for six months would erase nearly everything."""
    age = re.fullmatch(r"([0-9]{1,4}) ?([dw])", text.strip())
    if not age or not int(age[1]):
        raise StreamgradeError(
            f"--keep is {text!r}; expected 1 to 9999 days or weeks, such as 90d or 26w."
        )
    return int(age[1]) * _DAY_SECONDS * (7 if age[2] == "w" else 1)


def _standing_seconds(root: Path) -> int:
    from streamgrade.erasure.expiring import Rule, standing_rule
    from streamgrade.store.directory import Store

    store, rules = Store(root), [Rule()]
    for partition in store.partitions():
        with closing(store.open_log(partition)) as log:
            rules.append(standing_rule(log))
    return max(rules).keep_seconds
