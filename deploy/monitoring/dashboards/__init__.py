"""Every dashboard. A new task adds a module and a line here."""

from deploy.monitoring.dashboards import extract, match, pipeline

DASHBOARDS = [match.DASHBOARD, extract.DASHBOARD, pipeline.DASHBOARD]
