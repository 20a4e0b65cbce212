"""The guard, with the headers that Chromium really sends."""

from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from support.records import trace
from support.serving import TOKEN


@pytest.fixture
def other_site(cli):
    """It serves the test's folder, from another port."""
    handler = partial(SimpleHTTPRequestHandler, directory=cli.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_a_logged_in_browser_follows_a_link_here_but_another_sites_form_is_refused(
    cli, start_server, browser, other_site
):
    server = start_server(token=TOKEN)
    server.post(trace(trialId="t"))
    form = f"<form method=post action={server.url}/v1/records><button>Send</button></form>"
    cli.write(f"<a href={server.url}/>Open</a>{form}", "index.html")
    login = {"username": "anyone", "password": TOKEN}
    with closing(browser.new_context(http_credentials=login)) as context:
        tab = context.new_page()

        def status_after_clicking(text):
            tab.goto(other_site)
            with tab.expect_navigation() as arrival:
                tab.get_by_text(text).click()
            return arrival.value.status

        assert status_after_clicking("Open") == 200
        assert "streamgrade consume" in tab.inner_text("body")
        assert status_after_clicking("Send") == 403
