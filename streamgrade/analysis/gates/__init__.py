"""Deciding whether a run may ship, and comparing runs as pairs on the same cases."""
