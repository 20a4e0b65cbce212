"""The consumer: grading events as they arrive, and exposing the counts."""
