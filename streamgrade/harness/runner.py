"""Running trials side by side, within a spending cap, and riding out a provider's outage."""

import threading
import time
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.harness.attempt import Agent, AgentFailure, Attempt
from streamgrade.harness.secrets import Redactor
from streamgrade.harness.tools import Json, ProviderOutageError
from streamgrade.intake.recorder.trial import Trial

FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60
_BATCH_SECONDS = 0.05
_MESSAGE_CHARS = 600


class Job(NamedTuple):
    payment: Json
    fixtures: Json
    number: int
    # The trace's keys, apart from what the agent does.
    fields: Json


class Finished(NamedTuple):
    line: str
    # Why the agent gave no output, if it didn't.
    failure: str | None


@dataclass(frozen=True)
class Limits:
    concurrency: int
    timeout_seconds: float
    retries: int
    max_cost_usd: float | None


class Runner:
    def __init__(
        self,
        new_agent: Callable[[], Agent],
        limits: Limits,
        allowed_tools: Container[str],
        redact: Redactor,
        spent_usd: float,
    ) -> None:
        self.spent_usd = spent_usd
        #: Why trials were left unrun, if any were.
        self.stopped_because: str | None = None
        self._new_agent = new_agent
        self._limits = limits
        self._allowed_tools = allowed_tools
        self._redact = redact
        self._stopping = threading.Event()
        self._spending = threading.Lock()
        self._results: SimpleQueue[Finished | Exception | None] = SimpleQueue()

    def run(
        self, jobs: Iterable[Job], interrupted: Callable[[], bool]
    ) -> Generator[list[Finished], None, None]:
        """Yield finished trials in batches. An error is raised only after all of them."""
        waiting = deque(jobs)
        agents = [self._new_agent() for _ in range(min(self._limits.concurrency, len(waiting)))]
        for agent in agents:
            threading.Thread(target=self._work, args=(agent, waiting), daemon=True).start()
        working, errors = len(agents), []
        try:
            while working and not interrupted():
                # Each write to the log waits for the disk, so trials are left to gather.
                time.sleep(_BATCH_SECONDS)
                results = [self._results.get() for _ in range(self._results.qsize())]
                working -= results.count(None)
                errors += [result for result in results if isinstance(result, Exception)]
                yield [result for result in results if isinstance(result, Finished)]
        finally:
            # Whatever is still under way is dropped: being stopped is not the agent's failure.
            if working:
                self._stop("it was interrupted")
            for agent in agents:
                agent.close()
        if errors:
            if isinstance(errors[0], StreamgradeError):
                raise StreamgradeError(self._message(errors[0]))
            raise errors[0]

    def _stop(self, reason: str) -> None:
        self.stopped_because = self.stopped_because or reason
        self._stopping.set()

    def _work(self, agent: Agent, waiting: deque[Job]) -> None:
        try:
            while not self._stopping.is_set() and (job := _next(waiting)):
                self._run_job(agent, job)
        except Exception as error:
            self._stop("of an error")
            self._results.put(error)
        finally:
            agent.close()
            self._results.put(None)

    def _run_job(self, agent: Agent, job: Job) -> None:
        cap = self._limits.max_cost_usd
        for retry in range(self._limits.retries + 1):
            delay = min(FIRST_RETRY_SECONDS * 2 ** (retry - 1), _LONGEST_RETRY_SECONDS)
            if retry and self._stopping.wait(delay):
                return
            if cap is not None and self.spent_usd >= cap:
                self._stop(f"it has spent ${self.spent_usd:.4g}, and the cap is ${cap:g}")
                return
            try:
                self._attempt(agent, job)
                return
            except ProviderOutageError as error:
                outage = self._message(error)
        self._stop(f"the provider is down ({outage}), and --retries are used up")

    def _attempt(self, agent: Agent, job: Job) -> None:
        agent.prepare()
        lines: list[bytes] = []
        trial, failure = Trial(dict(job.fields), lines.append), None
        timeout = self._limits.timeout_seconds
        attempt = Attempt(
            job.payment, job.fixtures, job.number, trial, self._allowed_tools, timeout
        )
        try:
            with trial:
                try:
                    trial.final = agent.answer(attempt)
                except (AgentFailure, ProviderOutageError) as error:
                    # A second try must not wipe out a violation.
                    if isinstance(error, ProviderOutageError) and not attempt.has_overstepped:
                        raise
                    raise AgentFailure(self._message(error)) from None
        except AgentFailure as error:
            failure = str(error)
        finally:
            with self._spending:
                self.spent_usd += attempt.spent_usd or 0
        self._results.put(Finished(self._redact(lines[0].decode()), failure))
        if self._limits.max_cost_usd is not None and attempt.spent_usd is None and not failure:
            raise StreamgradeError(
                "--max-cost-usd can't be kept, since a trial reported no cost. Have the agent "
                "report it, even if it is 0; a model's server must report its usage."
            )

    def _message(self, error: Exception) -> str:
        # Cut last, so that no half of a key is left behind.
        return self._redact(str(error))[:_MESSAGE_CHARS]


def _next(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
