"""The log, which is the truth, and the views that are derived from it."""
