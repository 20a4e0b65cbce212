"""Prometheus metrics, read from the views at scrape time."""
