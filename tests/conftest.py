import io
import json
import sys
import uuid
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from streamgrade.cli import run
from support.processes import ConsumerProcess
from support.registry import Apicurio
from support.services import Broker, require
from support.serving import ServerProcess


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which pytest-xdist can't send between its processes."""
    report = yield
    report.sections = [
        (name, text.encode(errors="replace").decode()) for name, text in report.sections
    ]
    return report


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """Runs commands in this process, in an empty folder, so the default store is a fresh one."""

    def __init__(self, folder, capsys, monkeypatch):
        self.folder = folder
        self.store = folder / ".streamgrade"
        self._capsys = capsys
        self._monkeypatch = monkeypatch
        self._files = 0

    def __call__(self, *arguments, status=0, stdin=b""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            run([str(argument) for argument in arguments])
        result = Result(exited.value.code, *self._capsys.readouterr())
        assert result.status == status, result.err
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out, parse_constant=pytest.fail)

    def write(self, content, name=None):
        """Write records as JSON Lines, or text or bytes as they are. Return the file's name."""
        self._files += 1
        name = name or f"file{self._files}.jsonl"
        if not isinstance(content, str | bytes):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def config(self, text):
        return self.write(text, f"config{self._files}.yaml")

    def ingest(self, *records, options=()):
        return self("ingest", self.write(records), *options)

    def feed(self, *records, options=()):
        """Ingest records and grade them."""
        self.ingest(*records, options=options)
        self("consume", "--once")

    def outcomes(self, *arguments):
        """Return the outcomes that a command (by default `report`) counts at least once."""
        return {k: n for k, n in self.json(*arguments or ["report"])["outcomes"].items() if n}


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path, capsys, monkeypatch)


@pytest.fixture
def start_consumer(tmp_path):
    """Start real `consume` processes, and kill whichever the test leaves running."""
    started = []

    def start(*arguments, **options):
        started.append(ConsumerProcess(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for consumer in started:
        consumer.kill()


@pytest.fixture
def start_server(tmp_path):
    """Start real `serve` processes, and kill whichever the test leaves running."""
    with ExitStack() as started:

        def start(*arguments, **options):
            server = ServerProcess(tmp_path, *arguments, **options)
            started.callback(server.kill)
            started.enter_context(server.client)
            return server

        yield start


@pytest.fixture
def pages(cli):
    """Return a client of `serve`'s application, run in this process, which saves its start."""
    from starlette.testclient import TestClient

    from streamgrade.store.directory import Store
    from streamgrade.web.app import build_app
    from streamgrade.web.site import Site
    from streamgrade.web.writer import Writer

    with ExitStack() as started:

        def start():
            store = Store.open_for_writing(cli.store)
            writer = Writer(store, None)
            started.callback(writer.close)
            app = build_app(Site(store, None, writer), None)
            return started.enter_context(TestClient(app, "http://127.0.0.1"))

        yield start


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Apache Kafka, shared by the tests that leave it running. Each takes a topic of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def kafka(broker):
    """The options that name a new topic."""
    return ["--kafka", broker.address, "--topic", f"topic-{uuid.uuid4().hex[:12]}"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = require("chromium", "install Chromium (apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("registry")) as running:
        yield running
