"""The way from a consumer's metrics to a notification."""

import time

from services.deployed import DEPLOY
from services.servers import (
    TICK_SECONDS,
    HttpServer,
    PrometheusApi,
    Webhook,
    alertmanager_program,
    copy_config,
    prometheus_program,
)

from support.processes import wait_until
from support.services import free_port

RULE_STEP_SECONDS = 5


class Pager:
    """Prometheus and Alertmanager with the shipped files, watching two consumers' ports."""

    def __init__(self, folder, resources):
        programs = {"prometheus": prometheus_program(), "alertmanager": alertmanager_program()}
        ports = {name: free_port() for name in programs}
        self.consumer_ports = [free_port(), free_port()]
        self.prometheus = PrometheusApi(ports["prometheus"])
        self._webhook = resources.enter_context(Webhook())
        self._read = 0

        def rewrite(text):
            targets = ", ".join(f'"127.0.0.1:{port}"' for port in self.consumer_ports)
            text = text.replace('"consumer:9788"', targets)
            text = text.replace("alertmanager:9093", f"127.0.0.1:{ports['alertmanager']}")
            return text.replace("notifications:9789", self._webhook.address)

        for name, more in {"alertmanager": ["--cluster.listen-address="], "prometheus": []}.items():
            config = copy_config(DEPLOY / name, folder / f"{name}-config", rewrite) / f"{name}.yml"
            command = [programs[name], f"--config.file={config}", *more]
            command.append(f"--web.listen-address=127.0.0.1:{ports[name]}")
            storage = "--storage.tsdb.path" if name == "prometheus" else "--storage.path"
            command.append(f"{storage}={folder / name / 'data'}")
            resources.enter_context(HttpServer(folder / name, command, ports[name]))

    def sees(self, query):
        wait_until(lambda: self.prometheus.query(query))

    def _unread(self):
        # The second consumer is down for most of the test, which a slow machine would page for.
        received = self._webhook.received
        return [n for n in received if n["groupLabels"]["alertname"] != "ConsumerDown"][
            self._read :
        ]

    def next(self):
        """Wait for the next notification, and return (status, category, what fires)."""
        notification = wait_until(self._unread)[0]
        self._read += 1
        firing = [alert for alert in notification["alerts"] if alert["status"] == "firing"]
        summaries = [alert["annotations"]["summary"] for alert in firing]
        return notification["status"], notification["groupLabels"].get("category"), summaries

    def stays_quiet(self):
        # A scrape, an evaluation and Alertmanager's wait take a tick each, with room to spare.
        time.sleep(RULE_STEP_SECONDS + 4 * TICK_SECONDS)
        assert self._unread() == []
