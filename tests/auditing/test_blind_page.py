import html
import re

from support.pages import text_of
from support.records import case, label, match, payment, trace

LEDGER = {
    "invoices": [
        {"id": name, "customerId": "C", "currency": "EUR", "openMinor": 100, "note": "SECRET"}
        for name in ("INV-2", "INV-1")
    ]
}


def test_reviewer_labels_the_sample_without_seeing_the_answer(cli, pages):
    paid = payment() | {"remittance": "<b>rent</b>", "suggestion": "SECRET"}
    cli.feed(
        *(case(name, category="SECRET", payment=paid, fixtures=LEDGER) for name in ("a/?", "b")),
        trace("a/?"),
        trace("b", final=match("SECRET", 0.9876)),
        trace("done"),
        label("done"),
    )
    client = pages()
    assert "No payment waits" in text_of(client.get("/audit"))
    cli("audit", "--size", 10)

    def blind(page):
        assert not any(word in page.text for word in ("SECRET", "9876", "/case?"))
        return page

    def follow(page, name):
        return blind(client.get(html.unescape(re.search(f'href="([^"]*)">{name}<', page.text)[1])))

    def save(page, *ticks):
        action = re.search(r'method="post" action="([^"]*)"', page.text)[1]
        boxes = re.findall(r'name="([^"]*)" value="([^"]*)"', page.text)
        form = {name: html.unescape(value) for name, value in boxes} | {"kind": "match"}
        return blind(client.post(html.unescape(action), data=form | dict.fromkeys(ticks, "on")))

    page = blind(client.get("/audit"))
    assert "<b>rent</b>" in text_of(page)
    assert text_of(page).index("INV-1") < text_of(page).index("INV-2")
    page = save(follow(page, "Skip for now"))
    assert "at least one invoice" in text_of(page, 400)
    page = follow(save(page, "pick:0"), "Look for skipped payments")
    assert "How should a/? be booked" in text_of(page)
    assert "last payment" in text_of(save(page, "pick:0"))
    audited = cli.json("report")["audited"]
    assert (audited["drawn"], audited["wrong"], audited["unlabelled"]) == (3, 1, 0)
    undrawn = client.post("/audit/label?audit=x&id=b", data={"nonce": "n"})
    assert "no such payment" in text_of(undrawn, 404)
