"""Who may use `serve`. A path that doesn't exist gives 404 only to those who are let in."""

import httpx
import pytest

from support.serving import TOKEN, ServerProcess

LET_IN = 404


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    started = [ServerProcess(tmp_path_factory.mktemp("served"), token=t) for t in (None, TOKEN)]
    yield started
    assert [server.stop() for server in started] == [0, 0]


@pytest.fixture(scope="module")
def stranger():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def test_the_default_address_is_loopback_and_a_missing_consumer_is_named(servers):
    assert servers[0].url.startswith("http://127.0.0.1:")
    assert "streamgrade consume" in servers[0].output


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9787", LET_IN),
        ("[::1]:9787", LET_IN),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example:9787", 403),
        ("[", 403),
    ],
)
def test_without_a_token_only_loopback_names_are_answered(servers, host, status):
    assert servers[0].client.get("/none", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"Sec-Fetch-Site": "same-origin"}, LET_IN),
        ("POST", {"Sec-Fetch-Site": "same-site"}, 403),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, LET_IN),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ("POST", {"Host": "localhost:1", "Origin": "http://localhost:1"}, LET_IN),
        ("POST", {"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ("POST", {"Origin": "null"}, 403),
    ],
)
def test_another_site_can_only_link_here(servers, method, headers, status):
    for server in servers:
        answer = server.client.request(method, "/none", headers=headers)
        assert answer.status_code == status
        assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
        assert "access-control-allow-origin" not in answer.headers


def test_the_token_is_taken_as_bearer_or_as_a_browser_password(servers, stranger):
    url = f"{servers[1].url}/none"
    assert servers[1].client.get("/none", headers={"Host": "a.example"}).status_code == LET_IN
    assert stranger.get(url, auth=("anyone", TOKEN)).status_code == LET_IN
    assert stranger.get(url, auth=(TOKEN, "")).status_code == 401
    for offered in (b"", b"Bearer", f"Bearer {TOKEN}x".encode(), b"Basic \xe9", b"Bearer \xe9"):
        answer = stranger.get(url, headers={"Authorization": offered})
        assert answer.status_code == 401
        assert answer.headers["www-authenticate"].startswith("Basic")
    assert stranger.get(f"{servers[1].url}/healthz").text == "ok\n"
    assert TOKEN not in servers[1].output


def test_serve_refuses_to_start_unsafely_or_on_a_taken_port(cli, servers, monkeypatch):
    monkeypatch.delenv("STREAMGRADE_TOKEN", raising=False)
    assert "needs a token" in cli("serve", "--host", "0.0.0.0", status=2).err
    for weak in ("", "short\n"):
        assert "16 to" in cli("serve", "--token-file", cli.write(weak), status=2).err
    taken = servers[0].url.rpartition(":")[2]
    assert "another --port" in cli("serve", "--port", taken, status=2).err
    assert not cli.store.exists()


def test_the_token_can_come_from_a_file(cli, start_server):
    server = start_server("--token-file", cli.write(f"{TOKEN}\n"))
    assert server.client.get("/none").status_code == 401
    assert server.client.get("/none", auth=("", TOKEN)).status_code == LET_IN
