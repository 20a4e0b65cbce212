"""Every dashboard. A new task adds a module and a line here."""

from deploy.monitoring.dashboards import match, pipeline

DASHBOARDS = [match.DASHBOARD, pipeline.DASHBOARD]
