"""The server in this process, with small limits, while another writer holds the log."""

import asyncio
from contextlib import closing

import httpx
import pytest

from streamgrade.store.directory import Store
from streamgrade.store.locks import turn_to_write
from streamgrade.web import bodies, writer
from streamgrade.web.app import build_app
from streamgrade.web.site import Site
from support.records import trace


@pytest.fixture
def site(cli):
    store = Store.open_for_writing(cli.store)
    with closing(writer.Writer(store, None)) as opened:
        yield Site(store, None, opened)


def poster(site):
    transport = httpx.ASGITransport(build_app(site, None))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    return lambda **body: asyncio.create_task(client.post("/v1/records", **body))


def busy_log(site):
    return turn_to_write(site.store.root / "log" / "0.lock")


def events_in(site):
    with closing(site.store.open_log()) as log:
        return log.end()


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(writer, "MAX_WAITING_EVENTS", 3), (bodies, "MAX_HELD_BYTES", 1000)],
)
def test_overload_gets_429_and_success_waits_for_the_log(site, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)

    async def overload():
        post = poster(site)
        with busy_log(site):
            requests = [post(json=trace(trialId=n)) for n in range(20)]
            early, _ = await asyncio.wait(requests, return_when=asyncio.FIRST_COMPLETED)
            assert {request.result().status_code for request in early} == {429}
        answers = await asyncio.gather(*requests)
        assert events_in(site) == sum(answer.status_code == 200 for answer in answers) > 0
        for number, answer in enumerate(answers):
            if answer.status_code != 200:
                assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
                assert (await post(json=trace(trialId=number))).status_code == 200

    asyncio.run(overload())
    assert events_in(site) == 20


def test_a_stuck_log_gets_503_and_the_retry_counts_once(site, monkeypatch):
    async def wait_out():
        post = poster(site)
        with busy_log(site), monkeypatch.context() as patch:
            patch.setattr(writer, "PATIENCE_SECONDS", 0.05)
            for number in range(2):
                answer = await post(json=trace(trialId=number))
                assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        for number in range(2):
            assert (await post(json=trace(trialId=number))).status_code == 200

    asyncio.run(wait_out())
    assert events_in(site) == 2


def test_a_body_that_stalls_gets_408(site, monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.05)

    async def stalling():
        yield b'{"id": "c"}\n'
        await asyncio.Event().wait()

    async def send():
        return await poster(site)(content=stalling())

    assert asyncio.run(send()).status_code == 408
    assert events_in(site) == 0
