"""Times, held as microseconds since 1970 UTC."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_micros(moment: datetime) -> int:
    """Convert a time. One without an offset is UTC, whatever the machine's zone."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND


def parse_time(text: str) -> int:
    """Read ISO 8601, or raise ValueError."""
    return to_micros(datetime.fromisoformat(text.strip().upper()))


def format_time(micros: int, timespec: str = "auto") -> str:
    return (_EPOCH + micros * _MICROSECOND).isoformat(timespec=timespec).replace("+00:00", "Z")
