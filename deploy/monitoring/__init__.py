"""The alerts and dashboards, defined once. `python -m deploy.monitoring` writes their files."""
