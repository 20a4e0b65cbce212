"""Synthetic traffic, for trying streamgrade without an agent."""
