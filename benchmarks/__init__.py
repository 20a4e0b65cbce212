"""Timings of streamgrade as users call it. `make benchmark` runs them; see docs/performance.md."""
