"""Real streamgrade processes, and their metrics."""

import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

STREAMGRADE = [sys.executable, "-m", "streamgrade"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} seconds"
        time.sleep(0.05)
    return value


def fetch(url):
    with _DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def select(self, name, **labels):
        name = f"streamgrade_{name}"
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def by(self, key, name, **labels):
        """Sum a metric by one label, leaving out zeros."""
        sums = {}
        for sample in self.select(name, **labels):
            sums[sample.labels[key]] = sums.get(sample.labels[key], 0) + sample.value
        return {value: total for value, total in sums.items() if total}


class CommandProcess:
    def __init__(self, folder, *arguments, env=None):
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                [*STREAMGRADE, *map(str, arguments)], cwd=folder, env=env, stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text()

    def announced(self, pattern):
        """Wait for the pattern in the output, and return its first group."""

        def found():
            assert self.process.poll() is None, self.output
            return re.search(pattern, self.output)

        return wait_until(found)[1]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()


class ConsumerProcess(CommandProcess):
    def __init__(self, folder, *arguments, port=0, env=None):
        super().__init__(folder, "consume", "--metrics-port", port, *arguments, env=env)

    @property
    def url(self):
        return self.announced(r"(http://\S+)/metrics")

    def metrics(self):
        return Metrics(fetch(f"{self.url}/metrics"))

    def metrics_when(self, condition):
        """Return the first scrape that meets the condition."""
        return wait_until(lambda: condition(metrics := self.metrics()) and metrics)
