"""The alerts and dashboards, defined once. `make monitoring` writes their files."""
