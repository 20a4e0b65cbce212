"""Real servers on loopback, as child processes."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import wait_until
from support.records import ROOT

LOCAL_KAFKA = ROOT / "deploy" / "local" / "kafka"
_handed_out = set()


def free_port():
    """Return a free loopback port, never the same one twice."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def require(program, how_to_install):
    """Return the program's path. Without it the test is skipped, or in CI fails."""
    if path := shutil.which(program):
        return path
    message = f"needs {program}: {how_to_install}"
    if os.environ.get("STREAMGRADE_REQUIRE_SERVICES") == "1":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


class Server:
    """A process that can be stopped and started again. As a context, it runs and is then killed."""

    def __init__(self, folder, command, env=None):
        self.folder = Path(folder)
        self.command = [str(part) for part in command]
        self.env = env
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        """What it has printed since it was last started."""
        return (self.folder / "output.log").read_text(errors="replace")

    def is_ready(self):
        return True

    def start(self):
        """Return once it is ready. Does nothing if it is running."""
        if self.process and self.process.poll() is None:
            return self
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "output.log").open("wb") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_ready(), seconds=240)
            assert self.process.poll() is None, self.output
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        if self.process is None:
            return None
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Broker(Server):
    """Apache Kafka. Its address and data stay the same over restarts.

    Settings are the broker's own. Change `listeners` by passing `port` too, or with `{port}`.
    """

    def __init__(self, folder, settings=None, port=None):
        require("java", "install Java 17 or newer (apt-get install default-jre-headless)")
        require("mvn", "install Maven (apt-get install maven)")
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        folder = Path(folder).resolve()
        command = [sys.executable, LOCAL_KAFKA, "--port", self.port, "--dir", folder]
        for key, value in (settings or {}).items():
            command += ["--set", f"{key}={value}".replace("{port}", str(self.port))]
        super().__init__(folder, command)

    def is_ready(self):
        return "Kafka Server started" in self.output
