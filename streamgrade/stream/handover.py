"""Passing open incidents from one grader version to the next.

The note goes in the log's file, so that a view which is rebuilt later has the same ones open.
"""

from contextlib import closing

from streamgrade.grading.config import reads_same_labels
from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_records import Handover
from streamgrade.store.view import View
from streamgrade.stream.batch import advance, catch_up


def hand_over(store: Store, partition: int, log: Log, version: str) -> Handover:
    """Return the handover to this version, noting one first if another had the partition."""
    last = log.last_handover()
    if last is not None and last.version == version:
        return last
    # Another task's incidents mean nothing here: that is a first start too.
    if last is None or not reads_same_labels(*map(store.config_of, (last.version, version))):
        return log.add_handover(version, 0, [])
    with closing(_outgoing_view(store, partition, log, last)) as view:
        return log.add_handover(version, view.progress().position, view.incidents.in_state("open"))


def _outgoing_view(store: Store, partition: int, log: Log, handover: Handover) -> View:
    path, config = store.view_path(handover.version, partition), store.config_of(handover.version)
    view = View.open(path, config, log)
    if view is not None and view.progress().handover == handover.number:
        return view
    # Nobody knows how far a lost view had come, so all that it could have paged for counts.
    end = handover.position if view else log.end()
    if view is not None:
        view.close()
    view = View.create(path, config, log)
    catch_up(view, handover.position)
    advance_past(handover, view, handover.position)
    catch_up(view, end)
    return view


def has_missed(handover: Handover, view: View) -> bool:
    progress = view.progress()
    return progress.handover != handover.number and progress.position > handover.position


def advance_past(handover: Handover | None, view: View, end: int) -> int:
    """Grade a batch, stopping where this version took over to adopt the open incidents."""
    if handover is None or view.progress().handover == handover.number:
        return advance(view, end)
    graded = advance(view, handover.position)
    with view.writing() as progress:
        if progress.position >= handover.position:
            view.incidents.take_over(handover.incidents)
            view.save_progress(progress._replace(handover=handover.number))
    return graded or advance(view, end)
