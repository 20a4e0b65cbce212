"""The audits in a store's logs, and which of its trials each could have drawn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.audit.weights import Audit, Draw
from streamgrade.analysis.trials import RUN, Trials
from streamgrade.events.models import AuditOpened, CaseDrawn, LogEnd
from streamgrade.events.times import format_time
from streamgrade.replay.scope import Selection
from streamgrade.replay.units import trial_keys
from streamgrade.store.log import Log


class Recorded(NamedTuple):
    opened: AuditOpened
    # Each with the index of its log. An erased case's is gone.
    draws: list[tuple[int, CaseDrawn]]
    # Some draws may be in the topic and not yet in these logs.
    is_arriving: bool

    @property
    def size(self) -> int:
        return sum(stratum["drawn"] for stratum in self.opened.strata)

    def described(self) -> dict[str, Any]:
        opened = self.opened
        return {
            "id": opened.id,
            "at": format_time(opened.at),
            "run": opened.run or None,
            "since": format_time(opened.since),
            "until": format_time(opened.until),
            "drawn": self.size,
            "erased": None if self.is_arriving else self.size - len(self.draws),
        }


def recorded_audits(logs: Sequence[Log], positions: Sequence[int]) -> list[Recorded]:
    """Return the audits, the oldest first. Draws whose audit was never opened are in none."""
    draws: dict[str, list[tuple[int, CaseDrawn]]] = {}
    for index, log in enumerate(logs):
        for draw in log.all_of(CaseDrawn, log.end()):
            draws.setdefault(draw.id, []).append((index, draw))
    bookmarks = [bookmark for log in logs if (bookmark := log.bookmark())]
    audits = []
    for log, position in zip(logs, positions, strict=True):
        for opened in log.all_of(AuditOpened, position):
            audit = Recorded(opened, draws.get(opened.id, []), False)
            stored = log.find(opened.case_id, opened.identity())
            if stored and len(audit.draws) < audit.size:
                is_behind = any(b.synced_at < stored.received_at for b in bookmarks)
                audit = audit._replace(is_arriving=is_behind)
            audits.append(audit)
    return sorted(audits, key=lambda audit: (audit.opened.at, audit.opened.id))


def log_end(log: Log, position: int) -> LogEnd:
    stored = log.at(position)
    return LogEnd(position=position, checksum=stored.checksum if stored else -1)


def located(audit: Recorded, trials: Trials, logs: Sequence[Log], selection: Selection) -> Audit:
    """Find an audit's trials and draws among the selected trials, which are in the logs' order."""
    covers = _covered(audit.opened, trials, logs, selection)
    keys, draws = trial_keys(trials)[covers], []
    for index, draw in audit.draws if len(covers) else ():
        positions = np.array([s.position for s in logs[index].history(draw.case_id)], np.int64)
        wanted = trial_keys(Trials({"log": np.array(index), "position": positions}, []))
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        if len(found := covers[places[keys[places] == wanted]]):
            surest = found[np.nan_to_num(trials["confidence"][found], nan=-1).argmax()]
            draws.append(Draw(int(surest), draw.chance, draw.category))
    return Audit(covers, audit.opened.strata, draws)


def _covered(
    opened: AuditOpened, trials: Trials, logs: Sequence[Log], selection: Selection
) -> NDArray[np.int64]:
    groups = [n for n, names in trials.in_use("group").items() if opened.run in ("", names[RUN])]
    in_period = (trials["at"] >= opened.since) & (trials["at"] < opened.until)
    rows = np.flatnonzero(in_period & trials["monitored"] & np.isin(trials["group"], groups))
    if not len(rows):
        return rows

    # A trial of the period that came after the draw had no chance.
    log, position, ends = trials["log"][rows], trials["position"][rows], opened.log_ends
    if len(ends) == len(logs) and all(
        end["checksum"] >= 0 and end == log_end(each, end["position"])
        for each, end in zip(logs, ends, strict=True)
        if end["position"]
    ):
        return np.asarray(rows[position <= np.array([end["position"] for end in ends])[log]])
    # These logs are numbered otherwise, as after a restore.
    since, until = selection.span
    is_all_selected = since <= opened.since and opened.until <= until
    if is_all_selected and selection.run in (None, opened.run) and len(rows) == opened.trials:
        return rows
    is_late = np.zeros(len(rows), bool)
    for index, each in enumerate(logs):
        late = each.received_after(opened.received_by, int(position.min()), int(position.max()))
        is_late |= (log == index) & np.isin(position, late)
    # More than were sampled means that an older backup was added since.
    return rows[:0] if np.count_nonzero(~is_late) > opened.trials else rows[~is_late]
