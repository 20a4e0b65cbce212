"""The Recorder: what a Python agent calls."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from streamgrade.errors import StreamgradeError
from streamgrade.intake.recorder.courier import EXIT_PATIENCE_SECONDS, Courier
from streamgrade.intake.recorder.lines import case_line
from streamgrade.intake.recorder.serialising import as_text, to_json
from streamgrade.intake.recorder.trial import Trial
from streamgrade.store.root import DEFAULT_STORE
from streamgrade.stream.kafka.target import Target, choose_target


class Recorder:
    """Records cases, trials and labels. It is safe across threads, tasks and forks.

    Only the constructor raises, with ValueError for a setting that no trial could carry. After
    that, problems go to the logger `streamgrade.recorder`, and `rejected` and `dropped` count them.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] = DEFAULT_STORE,
        *,
        run: str = "default",
        mode: Literal["shadow", "live", "offline"] = "shadow",
        model: str | None = None,
        prompt_version: str | None = None,
        tool_schema_version: str | None = None,
        set_version: str | None = None,
        threshold: float | None = None,
        kafka: str | None = None,
        topic: str | None = None,
        kafka_config: str | os.PathLike[str] | None = None,
    ) -> None:
        self._set_version = set_version
        settings = {
            "run": run,
            "mode": mode,
            "model": model,
            "promptVersion": prompt_version,
            "toolSchemaVersion": tool_schema_version,
            "setVersion": set_version,
            "threshold": threshold,
        }
        self._settings = {key: value for key, value in settings.items() if value is not None}
        root = Path(store).expanduser().absolute()
        try:
            target = _checked_target(root, self._settings, kafka, topic, kafka_config)
        except StreamgradeError as error:
            raise ValueError(f"Recorder: {error}") from None
        self._courier = Courier(root, target)

    def trial(
        self, case_id: str, *, trial_id: str | None = None, at: datetime | None = None
    ) -> Trial:
        """Start a trial. Give `trial_id` if a retry of your own should count once."""
        fields: dict[str, Any] = self._settings | {
            "caseId": as_text(case_id),
            "trialId": os.urandom(12).hex() if trial_id is None else as_text(trial_id),
        }
        if at is not None:
            fields["at"] = at
        return Trial(fields, self._courier.send)

    def case(
        self,
        case_id: str,
        *,
        category: str | None = None,
        payment: Any = None,
        fixtures: Any = None,
        expected: Any = None,
        at: datetime | None = None,
    ) -> None:
        """Record what the agent was given. Trials are graded without it too."""
        record = {
            "id": as_text(case_id),
            "at": at or datetime.now(UTC),
            "setVersion": self._set_version,
            "category": category,
            "payment": payment,
            "fixtures": fixtures,
            "expected": expected,
        }
        self._courier.send(case_line(record))

    def label(
        self,
        case_id: str,
        expected: Any,
        *,
        category: str | None = None,
        source: str | None = None,
        reviewer: str | None = None,
        at: datetime | None = None,
    ) -> None:
        """Record the right answer, before or after the trials. None withdraws earlier labels."""
        record = {
            "caseId": as_text(case_id),
            "at": at or datetime.now(UTC),
            "setVersion": self._set_version,
            "expected": expected,
            "category": category,
            "source": source,
            "reviewer": reviewer,
        }
        self._courier.send(to_json(record))

    @property
    def rejected(self) -> int:
        """How many records were refused as invalid. They are kept in the store."""
        return self._courier.delivery.rejected

    @property
    def dropped(self) -> int:
        """How many records were lost, because the disk and then the memory buffer were full."""
        return self._courier.dropped

    def flush(self, timeout_seconds: float = EXIT_PATIENCE_SECONDS) -> bool:
        """Wait until all that was recorded is delivered, and return whether it was."""
        return self._courier.flush(timeout_seconds)

    async def aflush(self, timeout_seconds: float = EXIT_PATIENCE_SECONDS) -> bool:
        """Flush without holding up the event loop."""
        import asyncio

        return await asyncio.to_thread(self.flush, timeout_seconds)

    def close(self, timeout_seconds: float = EXIT_PATIENCE_SECONDS) -> bool:
        """Flush, and log whatever is left. This also happens when Python exits."""
        return self._courier.finish(timeout_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)


def _checked_target(
    root: Path,
    settings: dict[str, Any],
    hosts: str | None,
    topic: str | None,
    config_file: str | os.PathLike[str] | None,
) -> Target | None:
    from streamgrade.clock import now_micros
    from streamgrade.intake.records import Defaults, check_settings
    from streamgrade.intake.sinks import target_of
    from streamgrade.stream.kafka.settings import load_settings

    check_settings(Defaults(now_micros()), "," + to_json(settings).decode()[1:-1])
    config = Path(config_file) if config_file else None
    try:
        target = target_of(root, hosts, topic, config)
    except OSError:
        # A store that can't be read now must not keep the agent from starting.
        target = choose_target(hosts, topic, config)
    if target:
        load_settings(target.config_file)
    return target
