"""How much is run: a quick subset, or everything under `make faults`."""

import os

IS_FULL = os.environ.get("STREAMGRADE_FAULTS") == "full"

SCHEDULES = 1000 if IS_FULL else 20
KILLS_OF_EACH = 20 if IS_FULL else 1
# Of the writes that an operation makes, every how manieth is made to fail.
WRITE_STRIDE = 1 if IS_FULL else 41
FLIPS = 300 if IS_FULL else 15
FREE_PAGES = range(0, 80, 2) if IS_FULL else (0, 12, 30)
