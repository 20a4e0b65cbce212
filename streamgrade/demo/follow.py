"""Synthetic traffic without end, for trying dashboards and alerts."""

import random
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice

from streamgrade.clock import now_micros
from streamgrade.demo.traffic import CASE_PREFIX, Record, payment_records, traffic
from streamgrade.demo.week import PAYMENTS, SEED
from streamgrade.events import jsontext
from streamgrade.events.codec import Entry
from streamgrade.events.times import DAY, SECOND, format_time
from streamgrade.intake.records import Defaults, convert
from streamgrade.store.log_reading import BATCH_EVENTS

_LABEL_DELAY = 20 * SECOND
_TICK_SECONDS = 0.25


def endless_batches(payments_per_second: float) -> Iterator[list[Entry]]:
    """Yield the past week, and then new payments as time passes. Their labels follow shortly."""
    started = now_micros()
    week = (record for _, record in traffic(PAYMENTS, started - 7 * DAY, started, SEED))
    while batch := _encoded(islice(week, BATCH_EVENTS)):
        yield batch

    rng, numbers, sent = random.Random(started), count(), 0
    labels: deque[tuple[int, Record]] = deque()
    while True:
        time.sleep(_TICK_SECONDS)
        now, records = now_micros(), []
        due = int((now - started) / SECOND * payments_per_second)
        for number in islice(numbers, min(due - sent, BATCH_EVENTS)):
            case, trace, label = payment_records(
                f"{CASE_PREFIX}{started // SECOND}-{number}", now, rng
            )
            records += [case, trace]
            labels.append((now + _LABEL_DELAY, label))
        sent = due
        while labels and labels[0][0] <= now:
            records.append(labels.popleft()[1] | {"at": format_time(now)})
        yield _encoded(records)


def _encoded(records: Iterable[Record]) -> list[Entry]:
    defaults = Defaults(now_micros())
    return [convert(jsontext.dump(record), defaults).entry for record in records]
