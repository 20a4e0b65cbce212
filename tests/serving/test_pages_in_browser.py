"""A reviewer's work, in a real browser."""

import pytest
from playwright.sync_api import expect as soon

from support import documents
from support.records import case, label, match, payment, trace

HOSTILE = '"></td></textarea><script>window.ran = 1</script><img src=x>/../?&#' + "W" * 90
LEDGER = {
    "customers": [{"id": "C-1", "name": "Müller GmbH"}],
    "invoices": [
        {"id": f"INV-{n}", "customerId": "C-1", "currency": "EUR", "openMinor": 125_050}
        for n in (1, 2)
    ],
}


@pytest.fixture
def tab(browser):
    """A tab in which a script error, or anything that the page's policy blocks, fails the test."""
    tab, complaints = browser.new_page(), []
    tab.on("console", lambda message: complaints.append(message.text))
    yield tab
    tab.close()
    assert [text for text in complaints if "status of 400" not in text] == []


def press(tab, name, role="button"):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name, exact=True).click()


def test_correcting_the_label_from_an_incident_clears_it_in_the_metrics(
    cli, start_consumer, start_server, tab
):
    cli.ingest(
        case("pay-1", payment=payment(125_050), fixtures=LEDGER),
        trace("pay-1", final=match("INV-1", amount=125_050)),
        label("pay-1", "INV-2"),
    )
    consumer, server = start_consumer(), start_server()
    consumer.metrics_when(lambda metrics: metrics.sum("open_incidents") == 1)

    tab.goto(server.url)
    press(tab, "1 open incident", "link")
    press(tab, "pay-1", "link")
    assert "The allocations differ from the label's" in tab.inner_text("#verdict")
    assert "EUR 1,250.50" in tab.inner_text("#payment")
    assert "EUR 1,249.50 less than the payment" in tab.inner_text("#standing")
    assert "Müller GmbH" in tab.inner_text("#label")

    tab.get_by_role("checkbox", name="INV-2").uncheck()
    tab.get_by_role("checkbox", name="INV-1").check()
    tab.get_by_label("Your name").fill("Zoë")
    tab.get_by_label("Amount for INV-1").fill("1250.505")
    press(tab, "Save label")
    assert "Write it in EUR, as in 1,250.50" in tab.get_by_role("alert").inner_text()
    assert consumer.metrics().sum("open_incidents") == 1
    tab.get_by_label("Amount for INV-1").fill("1250,50")
    press(tab, "Save label")

    assert tab.inner_text("#outcome") == "correct-match"
    assert "Zoë, review" in tab.inner_text("#history")
    metrics = consumer.metrics_when(lambda metrics: metrics.sum("open_incidents") == 0)
    assert metrics.by("outcome", "trials") == {"correct-match": 1}
    assert "pay-1" not in metrics.text

    press(tab, "Withdraw the label")
    assert tab.inner_text("#outcome") == "pending"
    soon(tab.get_by_label("Your name")).to_have_value("Zoë")


def test_strangers_text_stays_text_and_every_page_fits_a_phone(cli, start_server, tab):
    invoice = f"{HOSTILE}\n\u202e "
    cli.feed(
        case(
            HOSTILE,
            category=HOSTILE,
            payment=payment() | {"payer": HOSTILE, "remittance": HOSTILE, HOSTILE: [HOSTILE]},
            fixtures={"invoices": [{"id": invoice, "customerId": HOSTILE, "openMinor": HOSTILE}]},
        ),
        trace(HOSTILE, run=HOSTILE, trialId=HOSTILE, final=match(invoice)),
        trace(HOSTILE, calls=[{"name": HOSTILE, "args": HOSTILE}], final=HOSTILE),
        label(HOSTILE, HOSTILE, reviewer=HOSTILE),
    )
    server, requests = start_server(), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_viewport_size({"width": 375, "height": 800})

    def check():
        assert "<script>window.ran" in tab.inner_text("main")
        assert tab.locator("script, img").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 375

    for path in ("/", "/search?q=window", "/incidents"):
        tab.goto(server.url + path)
        check()
    with tab.expect_navigation():
        tab.locator("tr", has_text="wrong-match-auto").get_by_role("link").click()
    check()
    tab.get_by_label("What was done").fill(HOSTILE)
    press(tab, "Acknowledge")
    assert HOSTILE in tab.inner_text("#acknowledgements")
    press(tab, "Fill in the agent's answer", "link")
    press(tab, "Save label")
    check()
    assert tab.inner_text("#outcome") == "correct-match"
    assert [incident["outcome"] for incident in cli.json("incidents")] == ["forbidden"]
    assert all(url.startswith(server.url) for url in requests)


def test_document_is_corrected_field_by_field(cli, start_server, tab):
    config = documents.CONFIG.replace("en_IN", "de_DE") + '  "lines[].rate": number\n'
    cli.ingest(
        documents.output(vendor="Acme", tax="18,00", lines=[{"rate": 1.125}, {"rate": 7}]),
        documents.gold(vendor="Acme", tax="81,00", lines=[{"rate": 1.125}]),
    )
    cli("consume", "--once", "--config", cli.config(config))
    tab.goto(start_server().url + "/incidents")
    press(tab, "d", "link")
    assert tab.locator("#fields tbody tr").first.inner_text().split() == [
        *("tax", "wrong", "18,00", "81,00")
    ]

    tab.get_by_label("tax", exact=True).fill("eighteen")
    tab.get_by_label("lines 2 rate").fill("7")
    press(tab, "Save label")
    assert "can't be read as money" in tab.get_by_role("alert").inner_text()
    tab.get_by_label("tax", exact=True).fill("18")
    press(tab, "Save label")

    report = cli.json("report")
    assert {name: documents.counts(report, name) for name in report["fields"]} == {
        "tax": {"correct": 1},
        "vendor": {"correct": 1},
        "lines[].rate": {"correct": 2},
        "route": {"pending": 1},
    }
    assert cli.json("incidents") == []
