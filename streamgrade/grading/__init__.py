"""The grading rules: pure functions of events and a config."""
