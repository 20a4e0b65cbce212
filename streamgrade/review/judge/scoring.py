"""Getting one text scored: at most once, within the budget, and stored as an event."""

import logging
import math
import os
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.codec import encode
from streamgrade.events.digests import short_digest
from streamgrade.events.models import TextJudged
from streamgrade.events.problems import quote
from streamgrade.events.times import DAY
from streamgrade.harness.agents.endpoint import Endpoint, OptionNames, RequestRefused
from streamgrade.harness.attempt import AgentFailure
from streamgrade.harness.secrets import Redactor
from streamgrade.harness.tools import ProviderOutageError
from streamgrade.intake.sinks import Sink
from streamgrade.replay.judged.families import kinship_warning
from streamgrade.replay.judged.scores import JudgeName, standing
from streamgrade.replay.judged.texts import FreeText, Subject, events_in
from streamgrade.review.judge.prompt import Prompt, over_limit
from streamgrade.review.judge.settings import JudgeSettings
from streamgrade.review.judge.state import JudgeState, Result
from streamgrade.store.log import Log
from streamgrade.store.log_records import Stored

OUTAGE, TOO_LONG = "outage", "too-long"
# So many failures before any score mean a wrong config, which must not eat the budget.
_FAILURES_AT_THE_START = 5
_REASON_CHARS = 500
_NAMES = OptionNames("endpoint", "model", "api_key_env")

_logger = logging.getLogger(__name__)


class BudgetSpent(Exception):
    """No call can be made before the next UTC day."""


class _Reply(NamedTuple):
    failure: str
    reason: str
    met: Sequence[str] = ()
    unmet: Sequence[str] = ()
    usage: Any = None


class Scorer:
    def __init__(
        self, settings: JudgeSettings, state: JudgeState, sink: Sink, retry_failed: bool = False
    ) -> None:
        self._settings, self._state, self._sink = settings, state, sink
        self._retry_failed = retry_failed
        self._endpoint = Endpoint(settings.endpoint, _key(settings), _NAMES)
        self._redact = Redactor(settings.api_key_env or "")
        self._prompt = Prompt(settings)
        if settings.budget.usd_per_day is not None and not self._prompt.max_reply_tokens:
            raise StreamgradeError(
                "usd_per_day needs a limit on the reply. Set max_completion_tokens in options."
            )
        self.name = JudgeName(settings.model, self._prompt.version)
        # Of this process, by failure; "" counts the scores.
        self.counts: Counter[str] = Counter()
        self.last_failure = ""
        self._agents: set[str] = set()
        self._send()

    def known_in(self, log: Log, history: Sequence[Stored]) -> dict[Subject, Result]:
        return {
            subject: Result(event.failure, not event.unmet)
            for (judge, subject), event in standing(events_in(history, log, TextJudged)).items()
            if judge == self.name
        }

    def score(self, text: FreeText, logged: Result | None) -> Result:
        """Return the result, calling the model only if it has none; or raise BudgetSpent."""
        key = short_digest([self.name, text.subject]) + short_digest(text.subject)
        known = logged if logged and not logged.failure else self._state.result(key) or logged
        if known and not (known.failure == OUTAGE or (known.failure and self._retry_failed)):
            return known
        self._warn_of_kinship(text.trial.model)
        day, reserved, cost = now_micros() // DAY, 0.0, None
        if why := over_limit(text):
            reply = _Reply(TOO_LONG, why)
        else:
            request = self._prompt.request(text)
            reserved = self._reserve(request, day)
            reply = self._ask(request)
            cost = self._cost(reply.usage)
        result = Result(reply.failure, not reply.unmet)
        reason = self._redact(reply.reason)[:_REASON_CHARS].encode(errors="replace").decode()
        # One event says that a text is held up, however long the outage lasts.
        if not (known and known.failure == reply.failure == OUTAGE):
            event = TextJudged(
                id=uuid.uuid4().hex,
                at=now_micros(),
                **text.subject._asdict(),
                **self.name._asdict(),
                met=list(reply.met),
                unmet=list(reply.unmet),
                reason=reason,
                failure=reply.failure,
                cost_usd=cost,
            )
            self._state.keep(
                key, result, encode(event), day, 0 if cost is None else reserved - cost
            )
            self._send()
        self._count(reply.failure, reason)
        return result

    def _send(self) -> None:
        """A crash before the mark only sends the same bytes again, which count once."""
        if entries := self._state.outbox():
            self._sink.append(entries)
            self._state.mark_sent(entries)

    def _reserve(self, request: dict[str, Any], day: int) -> float:
        # No token is shorter than a byte, so this is the most that the call can cost.
        most = {
            "prompt_tokens": len(jsontext.dump_bytes(request)),
            "completion_tokens": self._prompt.max_reply_tokens or 0,
        }
        usd, budget = self._cost(most) or 0.0, self._settings.budget
        max_usd = math.inf if budget.usd_per_day is None else budget.usd_per_day
        if not self._state.reserve(day, usd, budget.calls_per_day, max_usd):
            raise BudgetSpent
        return usd

    def _cost(self, usage: Any) -> float | None:
        if prices := self._settings.prices:
            with suppress(LookupError, TypeError):
                tokens = usage["prompt_tokens"], usage["completion_tokens"]
                if all(type(count) is int and 0 <= count < 10**9 for count in tokens):
                    return (
                        min(float(tokens[0] * prices.input + tokens[1] * prices.output), 1e21) / 1e6
                    )
        return None

    def _ask(self, request: dict[str, Any]) -> _Reply:
        seconds = self._settings.timeout_seconds
        try:
            message, usage = self._endpoint.complete(request, time.monotonic() + seconds)
        except TimeoutError:
            return _Reply("timeout", f"no reply came within {seconds:g} seconds")
        except ProviderOutageError as error:
            return _Reply(OUTAGE, str(error))
        except RequestRefused as error:
            return _Reply("refused", str(error))
        except AgentFailure as error:
            return _Reply("unreadable", str(error))
        except StreamgradeError as error:
            raise StreamgradeError(self._redact(str(error))[:_REASON_CHARS]) from None
        content = message.get("content")
        if verdict := self._prompt.read_reply(content):
            met, unmet, reason = verdict
            return _Reply("", reason, met, unmet, usage)
        # Redacted first, since the cut may fall inside a key.
        said = quote(self._redact(content) if type(content) is str else None, 200)
        return _Reply("unreadable", f"the reply does not answer the rubric: {said}", usage=usage)

    def _count(self, failure: str, reason: str) -> None:
        self.counts[failure] += 1
        self.last_failure = reason if failure else self.last_failure
        failed = self.counts.total() - self.counts[OUTAGE] - self.counts[TOO_LONG]
        if not self.counts[""] and failed >= _FAILURES_AT_THE_START and not self._retry_failed:
            raise StreamgradeError(
                f"The judge's first {failed} calls gave no score. Check the config's model, "
                f"options and timeout_seconds, then pass --retry-failed. The last: {reason}"
            )

    def _warn_of_kinship(self, agent: str) -> None:
        if agent not in self._agents and (warning := kinship_warning(self.name.model, agent)):
            self._agents.add(agent)
            _logger.warning("Warning: %s", warning)


def _key(settings: JudgeSettings) -> str:
    """No key is sent unless the config asks for one."""
    key = os.environ.get(settings.api_key_env or "", "").strip()
    if settings.api_key_env and not key:
        # Not quoted, since it may be the key itself.
        raise StreamgradeError(
            "The variable that api_key_env names is not set. Set it to the key; the key itself "
            "never goes in the config."
        )
    return key
