"""One scrape's numbers: the exported partitions added up, under a bounded set of labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streamgrade.store.incidents import OpenCount
from streamgrade.store.tallies import ALL_TIME, WINDOW_SECONDS
from streamgrade.store.view import View

MAX_RUNS = 20
MAX_CATEGORIES = 100
# Past this, the zeros of runs that have ended would make up most of a scrape.
_GROUPS_WITH_EMPTY_WINDOWS = 100
OTHER = "other"
ALL = "all"
GROUP_LABELS = ("run", "mode", "category")
SPANS = {ALL: ALL_TIME, **WINDOW_SECONDS}

# (run, mode, category)
Group = tuple[str, ...]


@dataclass
class PartitionReading:
    names: Sequence[tuple[str, ...]]
    counts: dict[str, dict[tuple[int, int], int]]
    histograms: list[tuple[str, int, int, int, float]]
    incidents: list[OpenCount]
    oldest_pending: int | None

    @classmethod
    def of(cls, view: View, now: int) -> "PartitionReading":
        return cls(
            view.names.by_number,
            {window: view.tallies.counts(span, now) for window, span in SPANS.items()},
            view.tallies.histograms(),
            view.incidents.open_counts(),
            view.rows.oldest_pending(),
        )

    def groups(self) -> list[Group]:
        """Return the monitored groups, in the order that they first appeared."""
        return [self.names[number] for number in sorted({group for group, _ in self.counts[ALL]})]


@dataclass
class Histogram:
    buckets: Counter[int] = field(default_factory=Counter)
    total: float = 0


class Scrape:
    def __init__(self, readings: Mapping[int, PartitionReading]) -> None:
        groups = [reading.groups() for reading in readings.values()]
        # A deployment brings a new run, so the newest runs keep their names. Categories are few.
        self._runs = _first(MAX_RUNS, ([g[0] for g in reversed(part)] for part in groups))
        self._categories = _first(MAX_CATEGORIES, ([g[2] for g in part] for part in groups))
        # Trials by group, window and tally code. A group has every window, empty ones too.
        self.counts: dict[Group, dict[str, Counter[int]]] = defaultdict(
            lambda: {window: Counter() for window in SPANS}
        )
        # By measure, then by (run, mode).
        self.histograms: dict[str, dict[Group, Histogram]] = defaultdict(
            lambda: defaultdict(Histogram)
        )
        # By (run, mode, category, outcome).
        self.open_incidents: Counter[Group] = Counter()
        # The same, and by partition: one that lags brings incidents older than another's newest.
        self.newest_incident_at: dict[Group, int] = {}
        for partition, reading in readings.items():
            self._add(str(partition), reading)

    def by_window(self) -> dict[Group, Counter[int]]:
        """Return the tallies by (window, run, mode, category)."""
        keeps_empty = len(self.counts) <= _GROUPS_WITH_EMPTY_WINDOWS
        return {
            (window, *group): by_code
            for group, windows in self.counts.items()
            for window, by_code in windows.items()
            if keeps_empty or window == ALL or by_code.total()
        }

    def _bounded(self, group: Group) -> Group:
        run, mode, category = group
        return (
            run if run in self._runs else OTHER,
            mode,
            category if category in self._categories else OTHER,
        )

    def _add(self, partition: str, reading: PartitionReading) -> None:
        for window, counts in reading.counts.items():
            for (number, code), trials in counts.items():
                self.counts[self._bounded(reading.names[number])][window][code] += trials
        for measure, number, bucket, trials, total in reading.histograms:
            histogram = self.histograms[measure][self._bounded(reading.names[number])[:2]]
            histogram.buckets[bucket] += trials
            histogram.total += total
        for run, mode, category, outcome, incidents, newest in reading.incidents:
            key = (*self._bounded((run, mode, category)), outcome)
            self.open_incidents[key] += incidents
            key = (*key, partition)
            self.newest_incident_at[key] = max(newest, self.newest_incident_at.get(key, 0))


def _first(limit: int, lists: Iterable[list[str]]) -> set[str]:
    """Return the values that come earliest in any of the lists."""
    ranked = sorted(pair for values in lists for pair in enumerate(dict.fromkeys(values)))
    return set(list(dict.fromkeys(value for _, value in ranked))[:limit])
