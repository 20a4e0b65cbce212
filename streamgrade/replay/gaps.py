"""What a store's figures leave out, so that a part is never taken for the whole."""

from typing import NamedTuple

from streamgrade.events.times import format_time


class Gaps(NamedTuple):
    # In the log, or known to be in the topic, and not graded yet.
    events_behind: int
    # Of a Kafka topic: absent from this store, or no longer followed by it.
    missing_partitions: list[int]
    partition_count: int
    # Set if no consumer has been up with the topic lately.
    last_synced_at: int | None
    # Until a consumer has made a dead letter of that.
    has_lost_end: bool = False

    def warnings(self) -> list[str]:
        warnings = []
        if self.has_lost_end:
            warnings.append(
                "The log has lost events that were once graded. Run `streamgrade verify`."
            )
        if self.missing_partitions:
            current = self.partition_count - len(self.missing_partitions)
            warnings.append(
                f"This store is current on only {current} of the topic's {self.partition_count} "
                "partitions, so this is part of the picture. For all of it, run `streamgrade "
                "consume --once` into a new --store under a new --group."
            )
        if self.events_behind:
            warnings.append(
                f"The view is behind its log: {self.events_behind:,} events are not graded yet. "
                "Run `streamgrade consume --once`, or wait for the consumer."
            )
        if self.last_synced_at:
            warnings.append(
                f"This store last read its topic at {format_time(self.last_synced_at, 'seconds')}. "
                "Run `streamgrade consume --once` for what came since."
            )
        return warnings


def dead_letter_warnings(letters: int) -> list[str]:
    said = f"Dead letters, left out of these figures: {letters:,}. See `streamgrade dead-letters`."
    return [said] if letters else []
