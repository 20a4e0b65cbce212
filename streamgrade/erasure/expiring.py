"""The retention rule: which cases it erases, and what else it removes by age."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from streamgrade.analysis.gates.plans import PLAN_KEY
from streamgrade.clock import now_micros
from streamgrade.erasure.announcing import announce, erasures
from streamgrade.erasure.removing import Job
from streamgrade.events.erasing import NO_CASE
from streamgrade.events.models import AuditOpened, Event, RetentionSet, TextJudged, TrialRecorded
from streamgrade.events.problems import BadEventError
from streamgrade.events.times import DAY, SECOND
from streamgrade.store.directory import Store
from streamgrade.store.line_files import is_older
from streamgrade.store.locks import turn_to_write
from streamgrade.store.log import Log
from streamgrade.store.log_erasing import LogEraser
from streamgrade.store.log_records import Stored
from streamgrade.store.view import View
from streamgrade.stream.kafka.target import Target

logger = logging.getLogger(__name__)

# Time enough to mend a broken record and send it again.
NAMELESS_DAYS = 30
_CASES_A_STEP = 1000
# Announced soon after they are judged, so that hardly any label can come in between.
_CASES_AN_ANNOUNCEMENT = 10_000


class Rule(NamedTuple):
    # First, so that the greater of two rules is the later.
    set_at: int = 0
    # 0 keeps everything.
    keep_seconds: int = 0
    # When retention was last turned on, whatever its length was then.
    on_since: int = 0

    def cutoff(self) -> int:
        return now_micros() - self.keep_seconds * SECOND

    def starts_clock(self, event: Event, received_at: int) -> int:
        """Whoever sets a rule is told what it erases. Whoever ingests old history later isn't."""
        return max(event.at, received_at) if received_at > self.on_since else event.at


def standing_rule(log: Log) -> Rule:
    rule = Rule()
    for at, seconds in sorted((e.at, e.keep_seconds) for e in log.all_of(RetentionSet, log.end())):
        rule = Rule(at, seconds, rule.on_since if rule.keep_seconds else at)
    return rule


def expire_cases(store: Store, target: Target | None, partition: int, rule: Rule) -> Job:
    """Announce the erasure of the partition's expired cases."""
    version, config = store.live_version()
    cutoff, expired, total = rule.cutoff(), list[str](), 0
    with closing(store.open_log(partition)) as log:
        view = View.open(store.view_path(version, partition), config, log)
        if view is None:
            return
        with closing(view):
            for case_ids in _candidates(view, cutoff):
                expired += _expired_among(case_ids, view, rule)
                if len(expired) >= _CASES_AN_ANNOUNCEMENT:
                    announce(store, target, erasures(expired))
                    expired, total = [], total + len(expired)
                yield None
                if standing_rule(log) != rule:
                    expired = []
                    break
    if expired:
        announce(store, target, erasures(expired))
    if total := total + len(expired):
        logger.info("Cases of partition %d that the retention rule erases: %d.", partition, total)


def expire_files(store: Store, partition: int, rule: Rule) -> None:
    # Not imported by a consumer that never erases.
    from streamgrade.erasure.holders import forget_everywhere

    with closing(LogEraser(store.log_path(partition))) as eraser:
        if letters := eraser.remove_letters_before(rule.cutoff()):
            logger.warning("Dead letters that the retention rule removed: %d.", letters)
        forget_everywhere(store.root, eraser.erased_among, rule.cutoff())


def expire_nameless(store: Store, partition: int) -> None:
    """Remove old records that name no case. No erasure can find them, so they must not stay."""
    from streamgrade.intake.rejects import blank_erased

    cutoff = now_micros() - NAMELESS_DAYS * DAY
    with closing(LogEraser(store.log_path(partition))) as eraser:
        removed = eraser.remove_nameless_letters_before(cutoff)
    with turn_to_write(store.root / "locks" / "forgetting"):
        for path in (*store.root.glob("rejects/*.jsonl"), *store.root.glob("spool*/*.jsonl")):
            with suppress(FileNotFoundError):
                if is_older(path, cutoff):
                    removed += blank_erased(path, {NO_CASE}.intersection)
    if removed:
        logger.warning(
            "Broken records that named no case, removed after %d days: %d.", NAMELESS_DAYS, removed
        )


def _candidates(view: View, cutoff: int) -> Iterator[set[str]]:
    """Yield the cases with an old trial or an old arrival, without decoding anything."""
    found: set[str] = set()
    with closing(LogEraser(view.log.path)) as eraser:
        for case_ids in eraser.cases_received_before(cutoff, view.log.end()):
            found |= case_ids
            yield set()
        with view.snapshot():
            positions = view.rows.between(0, cutoff)["position"]
        for start in range(0, len(positions), 10 * _CASES_A_STEP):
            found |= eraser.cases_at(positions[start : start + 10 * _CASES_A_STEP].tolist())
            yield set()
    ordered = sorted(found)
    for start in range(0, len(ordered), _CASES_A_STEP):
        yield set(ordered[start : start + _CASES_A_STEP])


def _expired_among(case_ids: set[str], view: View, rule: Rule) -> list[str]:
    if not case_ids:
        return []
    with view.snapshot() as progress:
        paging = {incident.case_id for incident in view.incidents.in_state("open")}
    return [
        case_id
        for case_id in sorted(case_ids - paging - view.log.erased_among(case_ids))
        if (history := view.log.history(case_id))
        # What is not graded yet may open an incident.
        and history[-1].position <= progress.position
        and _has_expired(history, view.log, rule)
    ]


def _has_expired(history: list[Stored], log: Log, rule: Rule) -> bool:
    cutoff = rule.cutoff()
    is_monitored = is_of_case_set = False
    for stored in reversed(history):
        try:
            event = log.decode(stored)
        except BadEventError:
            if stored.received_at >= cutoff:
                return False
            continue
        # Or each new judge would keep its sample for another term.
        if type(event) is TextJudged:
            continue
        # An audit names no payment, and its drawn cases may outlast it.
        if rule.starts_clock(event, stored.received_at) >= cutoff or type(event) is AuditOpened:
            return False
        if type(event) is TrialRecorded:
            is_monitored |= event.mode != "offline"
            is_of_case_set |= PLAN_KEY in event.extra
    # Its file has such a case anyway, and once erased it could never be run again.
    return is_monitored or not is_of_case_set
