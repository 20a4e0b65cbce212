from support.pages import text_of
from support.records import case, label, match, payment, trace

LEDGER = {
    "invoices": [
        {"id": name, "customerId": "C", "currency": "EUR", "openMinor": 100, "note": "SECRET"}
        for name in ("INV-2", "INV-1")
    ]
}


def test_reviewer_labels_the_sample_in_a_browser_without_seeing_the_answer(
    cli, start_server, browser
):
    paid = payment() | {"remittance": "<b>rent</b>", "suggestion": "SECRET"}
    cli.feed(
        *(case(name, category="SECRET", payment=paid, fixtures=LEDGER) for name in ("a/?", "b")),
        trace("a/?"),
        trace("b", final=match("SECRET", 0.9876)),
        trace("done"),
        label("done"),
    )
    server = start_server()
    assert "No payment waits" in text_of(server.client.get("/audit"))
    cli("audit", "--size", 10)
    with browser.new_page() as tab:

        def press(name, role="button"):
            with tab.expect_navigation():
                tab.get_by_role(role, name=name, exact=True).click()
            assert not any(word in tab.content() for word in ("SECRET", "9876", "/case?"))

        tab.goto(f"{server.url}/incidents")
        press("Audit", "link")
        assert "<b>rent</b>" in tab.inner_text("#payment")
        assert tab.inner_text("#label").index("INV-1") < tab.inner_text("#label").index("INV-2")
        press("Skip for now", "link")
        press("Save and go on")
        assert tab.get_by_role("alert").is_visible()
        tab.screenshot(path=cli.folder / "audit.png", full_page=True)
        tab.get_by_role("checkbox", name="INV-1").check()
        press("Save and go on")
        press("Look for skipped payments", "link")
        assert "a/?" in tab.inner_text("h1")
        tab.get_by_role("checkbox", name="INV-1").check()
        press("Save and go on")
        assert "last payment" in tab.inner_text("h1")
    audited = cli.json("report")["audited"]
    assert (audited["drawn"], audited["wrong"], audited["unlabelled"]) == (3, 1, 0)
    undrawn = server.client.post("/audit/label?audit=x&id=b", data={"nonce": "n"})
    assert "no such payment" in text_of(undrawn, 404)
