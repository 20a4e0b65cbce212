"""Drawing an audit's sample from a store, and recording it."""

import secrets
from typing import NamedTuple

import numpy as np

from streamgrade.analysis.audit.sample import draw_sample
from streamgrade.analysis.trials import CATEGORY
from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import encode
from streamgrade.events.models import AuditOpened, CaseDrawn
from streamgrade.grading.config import MatchConfig
from streamgrade.intake.sinks import Sink
from streamgrade.replay.audited.recorded import log_end, recorded_audits
from streamgrade.replay.reading import Workspace, require_run
from streamgrade.replay.regrade import live_grades
from streamgrade.replay.scope import Selection


class Drawn(NamedTuple):
    opened: AuditOpened
    # Each with the index of its log.
    draws: list[tuple[int, CaseDrawn]]

    def record(self, sink: Sink) -> None:
        sink.append([encode(draw) for _, draw in self.draws])
        # Last, so that a sample that was sent only in part is never used.
        sink.append([encode(self.opened)])


def draw_audit(
    workspace: Workspace,
    config: MatchConfig,
    selection: Selection,
    size: int,
    seed: int | None,
    opened_at: int,
) -> Drawn:
    """`opened_at` is a time before the workspace was opened."""
    synced = [bookmark.synced_at for log in workspace.logs if (bookmark := log.bookmark())]
    graded = require_run(live_grades(workspace, selection))
    if graded.gaps.missing_partitions:
        raise StreamgradeError(f"An audit needs the whole topic. {graded.gaps.warnings()[0]}")
    trials = graded.trials.as_stated().take(graded.trials["monitored"])
    if not len(trials):
        raise StreamgradeError(
            "There is no shadow or live trial to draw from. Widen --since and --until, or see "
            "`streamgrade runs`."
        )
    # Audits must be independent, even if a script passes the same seed every time.
    earlier = len(recorded_audits(workspace.logs, workspace.ends))
    sample = draw_sample(
        trials, size, np.random.default_rng(None if seed is None else [seed, earlier])
    )

    audit_id, now = f"a{secrets.token_hex(4)}", now_micros()
    opened = AuditOpened(
        id=audit_id,
        case_id=f"audit:{audit_id}",
        at=now,
        run=selection.run or "",
        since=int(trials["at"].min()),
        until=int(trials["at"].max()) + 1,
        received_by=min([opened_at, *synced]),
        log_ends=list(map(log_end, graded.logs, graded.positions)),
        trials=len(trials),
        allowed_tools=jsontext.dump(sorted(config.allowed_tools)),
        strata=sample.strata,
    )
    rows = np.flatnonzero(graded.trials["monitored"])
    draws = [
        (
            int(trials["log"][index]),
            CaseDrawn(
                id=audit_id,
                case_id=case_id,
                at=now,
                set_version=trials.names[trials["versions"][index]][0],
                category=trials.names[trials["group"][index]][CATEGORY],
                chance=chance,
            ),
        )
        for index, chance in sample.drawn
        # Empty if the case was erased a moment ago.
        if (case_id := graded.case_id(rows[index]))
    ]
    return Drawn(opened, draws)
