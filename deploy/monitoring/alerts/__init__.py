"""Every alert, by rule group. A new task adds a module and a line here."""

from deploy.monitoring.alerts import extract, match, pipeline, plugins

GROUPS = {
    "streamgrade-match": match.ALERTS,
    "streamgrade-extract": extract.ALERTS,
    "streamgrade-plugins": plugins.ALERTS,
    "streamgrade-pipeline": pipeline.ALERTS,
}
