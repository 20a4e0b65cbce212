"""Passing open incidents from one grader version to the next.

The note goes in the log's file, so that a view which is rebuilt later has the same ones open.
"""

from streamgrade.store.directory import Store
from streamgrade.store.log import Log
from streamgrade.store.log_records import Handover
from streamgrade.store.view import View
from streamgrade.stream.batch import advance, catch_up
from streamgrade.stream.status import Version


def outgoing_view(store: Store, partition: int, log: Log, last: Handover) -> View | None:
    """Return the view of the version that has the partition; None if it is lost for good."""
    path, config = store.view_path(last.version, partition), store.config_of(last.version)
    view = View.open(path, config, log)
    if view is not None and view.progress().handover == last.number:
        return view
    if view is not None:
        view.close()
    if not Version(last.version, config).is_reproducible():
        return None
    # Nobody knows how far a lost view had come, so all that it could have paged for counts.
    view = View.create(path, config, log)
    catch_up(view, last.position)
    advance_past(last, view, last.position)
    catch_up(view, log.end())
    return view


def provisional(version: str, outgoing: View | None) -> Handover:
    """Return a handover that the log doesn't note yet, so that a switch can still be abandoned."""
    if outgoing is None:
        return Handover(-1, version, 0, [])
    position = outgoing.progress().position
    return Handover(-1 - position, version, position, outgoing.incidents.in_state("open"))


def has_missed(handover: Handover, view: View) -> bool:
    progress = view.progress()
    return progress.handover != handover.number and progress.position > handover.position


def advance_past(handover: Handover | None, view: View, end: int) -> int:
    """Grade a batch, stopping where this version took over to adopt the open incidents."""
    if handover is None or view.progress().handover == handover.number:
        return advance(view, end)
    graded = advance(view, handover.position)
    with view.writing() as progress:
        # The event at the handover's position may have been erased.
        if progress.position >= handover.position or not graded:
            view.incidents.take_over(view.log.not_erased(handover.incidents))
            view.save_progress(progress._replace(handover=handover.number))
    return graded or advance(view, end)
