"""Times, held as microseconds since 1970 UTC."""

import re
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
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


def parse_time_or_age(text: str, now: int) -> int:
    """Read ISO 8601, or an age such as 7d, or raise ValueError."""
    if age := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return max(0, now - round(float(age[1]) * _SECONDS_IN[age[2]] * SECOND))
    return min(max(0, parse_time(text)), parse_time("9999-12-31"))


def format_time(micros: int, timespec: str = "auto") -> str:
    return (_EPOCH + micros * _MICROSECOND).isoformat(timespec=timespec).replace("+00:00", "Z")
