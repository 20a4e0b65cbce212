"""The scripts in deploy/local."""

import json
import os
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from services.deployed import DEPLOY

from support.processes import fetch, wait_until
from support.services import LOCAL_KAFKA, Server, free_port, require

NOTIFICATIONS = DEPLOY / "local" / "notifications"


def refusal(script, *arguments, **variables):
    command = [sys.executable, script, *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_kafka_without_java_says_what_to_install(tmp_path):
    assert "Install Java 17 or newer" in refusal(LOCAL_KAFKA, "--dir", tmp_path, PATH=tmp_path)


def test_kafka_without_maven_or_a_cache_says_what_to_install(tmp_path):
    (tmp_path / "java").symlink_to(require("java", "install Java 17 or newer"))
    said = refusal(LOCAL_KAFKA, "--dir", tmp_path, PATH=tmp_path, XDG_CACHE_HOME=tmp_path)
    assert "Install Maven" in said


def test_kafka_leaves_the_folder_of_a_running_one_alone(broker):
    before = (broker.folder / "server.properties").read_text()
    said = refusal(LOCAL_KAFKA, "--dir", broker.folder, "--port", free_port())
    assert "Another Kafka is running" in said
    assert (broker.folder / "server.properties").read_text() == before


def test_kafka_on_a_taken_port_says_so(broker, tmp_path):
    assert "Pass another --port" in refusal(LOCAL_KAFKA, "--dir", tmp_path, "--port", broker.port)


@pytest.mark.usefixtures("broker")
def test_kafka_names_a_setting_that_it_refuses(tmp_path):
    options = ["--dir", tmp_path, "--port", free_port(), "--set", "num.io.threads=many"]
    assert "num.io.threads" in refusal(LOCAL_KAFKA, *options)


def test_printer_on_a_taken_port_says_so(taken_port):
    assert "Pass another --port" in refusal(NOTIFICATIONS, "--port", taken_port)


def test_printer_prints_one_line_for_what_fires_and_refuses_other_bodies(tmp_path):
    def alert(status, summary):
        return {"status": status, "labels": {"alertname": "A"}, "annotations": {"summary": summary}}

    def post(body):
        return fetch(urllib.request.Request(f"http://127.0.0.1:{port}/grafana", body))

    port = free_port()
    alerts = [alert("resolved", "superseded"), alert("firing", "two\nlines \x1b[2J")]
    with Server(tmp_path, [sys.executable, NOTIFICATIONS, "--port", port]) as printer:
        wait_until(lambda: printer.output)
        for body in (b"not JSON", b"[]", b"{}"):
            with pytest.raises(urllib.error.HTTPError, match="400"):
                post(body)
        post(json.dumps({"status": "firing", "alerts": alerts}).encode())
        assert printer.stop() == 0
    assert printer.output.splitlines()[1:] == [r"grafana FIRING A: two\nlines \x1b[2J"]


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_missing_program_skips_a_test_but_fails_it_in_ci(monkeypatch, required, outcome):
    monkeypatch.setenv("STREAMGRADE_REQUIRE_SERVICES", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="get it") as raised:
        require("no-such-program", "get it")
    assert raised.type is outcome.Exception
