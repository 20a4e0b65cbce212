"""Removing cases from a store: on request, and by the retention rule."""
