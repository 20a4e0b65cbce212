"""The wall clock, in the unit that events use."""

import time


def now_micros() -> int:
    return time.time_ns() // 1000
