"""Writing the events that acknowledge incidents."""

import uuid
from collections import defaultdict
from collections.abc import Iterable

from streamgrade.clock import now_micros
from streamgrade.events.codec import Entry, encode
from streamgrade.events.models import AcknowledgedTrial, IncidentAcknowledged
from streamgrade.store.incidents import Incident


def acknowledgements(incidents: Iterable[tuple[Incident, str]], note: str) -> list[Entry]:
    """Return one event for each case, given the incidents with their trial ids."""
    by_case: dict[str, list[AcknowledgedTrial]] = defaultdict(list)
    for incident, trial_id in incidents:
        by_case[incident.case_id].append(
            {"run": incident.run, "trial_id": trial_id, "outcome": incident.outcome}
        )
    now = now_micros()
    return [
        encode(
            IncidentAcknowledged(
                id=uuid.uuid4().hex, case_id=case_id, at=now, incidents=trials, note=note
            )
        )
        for case_id, trials in by_case.items()
    ]
