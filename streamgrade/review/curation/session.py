"""One look at a store for cases that the set should have."""

import logging
from collections.abc import Sequence

from streamgrade.errors import StreamgradeError
from streamgrade.events.problems import BadEventError, quote
from streamgrade.grading.config import MatchConfig
from streamgrade.progress import progress_bar
from streamgrade.replay.reading import Workspace
from streamgrade.replay.regrade import units_for
from streamgrade.replay.scope import Selection
from streamgrade.review.curation.collection import Collection
from streamgrade.review.curation.drafts import Draft, draft_of
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.proposals import Proposal, Search, find_proposals, reasons_for
from streamgrade.review.curation.sources import Source, Sources

logger = logging.getLogger(__name__)


class Session:
    def __init__(self, workspace: Workspace, collection: Collection) -> None:
        if not isinstance(workspace.config, MatchConfig):
            raise StreamgradeError(
                f"curate is for the match task, and this store is for {workspace.config.task}."
            )
        self._workspace, self._config, self._collection = workspace, workspace.config, collection

    def found(self, selection: Selection, key: Key) -> list[Proposal]:
        workspace, collection = self._workspace, self._collection
        decided, blank = collection.ids | collection.declined, workspace.blank(selection)
        root = workspace.store.root
        search = Search(root, self._config, selection, key, decided, collection.patterns())
        found = find_proposals(search, units_for(workspace, blank))
        for warning in blank.gaps.warnings():
            logger.warning("Warning: %s", warning)
        if found.unusable:
            case_id, fault = found.example
            logger.warning(
                "Cases that no agent could be run on were passed over: %s. One is %s: %s.",
                *(f"{found.unusable:,}", quote(case_id), fault),
            )
        return found.proposals

    def named(self, case_ids: Sequence[str], key: Key) -> list[Proposal]:
        """A case that was declined can be asked for by name."""
        proposals = []
        for case_id in dict.fromkeys(case_ids):
            if (stand_in := key.stand_in_id(case_id)) in self._collection.ids:
                logger.info("The set already has %s, as %s.", quote(case_id), stand_in)
                continue
            source = self._source(case_id)
            reasons = reasons_for(source) or {"named": "A person asked for it."}
            proposals.append(Proposal(case_id, source.at, reasons))
        return proposals

    def drafts(
        self, proposals: Sequence[Proposal], key: Key, is_synthetic: bool, limit: int
    ) -> list[Draft]:
        drafts, case_set = [], self._collection.case_set
        with progress_bar("Rewriting", "cases", min(limit, len(proposals))) as bar:
            for proposal in proposals[:limit]:
                source, reasons = self._source(proposal.case_id), [*proposal.reasons.values()]
                try:
                    drafts.append(draft_of(source, reasons, key, is_synthetic, case_set))
                except BadEventError as error:
                    logger.warning("Left out %s: %s.", quote(proposal.case_id), error)
                bar.update()
        if len(proposals) > limit:
            logger.info("These are the first %s of %s; see --limit.", limit, f"{len(proposals):,}")
        return drafts

    def _source(self, case_id: str) -> Source:
        for log in self._workspace.logs:
            if history := log.history(case_id):
                sources = Sources(log, self._config)
                try:
                    return sources.source(history, *sources.read(history))
                except BadEventError as error:
                    raise StreamgradeError(
                        f"No agent could be run on the case {quote(case_id)}: {error}."
                    ) from None
        raise StreamgradeError(
            f"There is no case {quote(case_id)}. `streamgrade curate` lists some."
        )
