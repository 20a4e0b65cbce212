import pytest

from streamgrade.review.judge import consumer
from support.judging import FakeModel


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(consumer, "FIRST_RETRY_SECONDS", 0.001)
    with FakeModel() as server:
        yield server


@pytest.fixture
def judge(cli, model):
    """Run `judge --once` with these settings."""

    def run(*options, status=0, **settings):
        return cli("judge", "--once", *model.config(cli, **settings), *options, status=status)

    return run


@pytest.fixture
def figures(cli):
    """Return the only judge's part of a report."""

    def read(*command):
        cli("consume", "--once")
        (only,) = cli.json(*command or ["report"])["judges"]
        return only

    return read
