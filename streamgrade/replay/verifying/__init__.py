"""Checking a store for damage, and getting back from it."""
