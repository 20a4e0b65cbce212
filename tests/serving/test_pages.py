"""What the pages list and record."""

import re
from contextlib import closing, suppress

import pytest

from streamgrade.store import word_index
from streamgrade.store.directory import Store
from streamgrade.web.pages.paperwork import as_typed, read_amount
from support.pages import listed, submit, text_of
from support.processes import wait_until
from support.records import ago, case, expect, label, match, payment, trace
from support.stores import events_of

PICK = {"kind": "match", "other:0": "INV-1", "other_amount:0": "1.00"}
PLUGIN = """
def grade(trace, case, expected):
    if expected:
        return "same" if trace["final"] == expected["fields"] else ("other", "They differ.")
"""


def paid(case_id, payer="A", remittance="r", **more):
    return case(case_id, payment=payment() | {"payer": payer, "remittance": remittance}, **more)


def test_search_finds_what_a_reviewer_has_in_hand_and_no_held_out_case(cli, pages):
    client = pages()
    assert "No shadow or live trial is graded yet" in text_of(client.get("/"))
    cli.ingest(
        paid("pay-1", "Müller & Söhne", "Miete März, RE-002201", category="fx"),
        trace("pay-1", at=ago(days=3), run="old"),
        label("pay-1", "INV-77"),
        paid("pay-2", "Acme", 'rent "NEAR" OR x*'),
        trace("pay-2", final=match("INV-88"), mode="live"),
        paid("held-out-1", "Acme", category="held-out"),
        trace("held-out-1", mode="offline"),
    )
    assert "7 events are not graded yet" in text_of(client.get("/incidents"))
    assert "wrong-match-auto" in text_of(client.get("/case", params={"id": "pay-1"}))
    cli("consume", "--once")

    for query, found in [
        ({}, ["pay-2", "pay-1"]),
        ({"q": "pay-"}, ["pay-2", "pay-1"]),
        ({"q": " pay-1 "}, ["pay-1"]),
        ({"q": "MULL sohne"}, ["pay-1"]),
        ({"q": "re2201"}, ["pay-1"]),
        ({"q": "220"}, []),
        ({"q": "inv-77"}, ["pay-1"]),
        ({"q": "INV 88"}, ["pay-2"]),
        ({"q": '"near" OR ('}, ["pay-2"]),
        ({"q": "acme"}, ["pay-2"]),
        ({"q": "acme", "outcome": "wrong-match-auto"}, []),
        ({"q": "%\0"}, []),
        ({"outcome": "pending"}, ["pay-2"]),
        ({"run": "old", "category": "fx"}, ["pay-1"]),
        ({"mode": "live"}, ["pay-2"]),
        ({"since": "1d"}, ["pay-2"]),
        ({"until": ago(days=1)}, ["pay-1"]),
        ({"q": "held"}, []),
        ({"case": "held-out-1"}, []),
        ({"category": "held-out"}, []),
    ]:
        assert listed(client, "/search", **query) == found, query
    assert "no such case" in text_of(client.get("/case", params={"id": "held-out-1"}), 404)
    assert "no such case" in text_of(submit(client, "label", "held-out-1", **PICK), 404)
    assert '"From" is not a time' in text_of(client.get("/search?since=soon"), 400)
    for address in ("/search?before=x", "/incidents?before=x", "/?window=x"):
        assert "link is damaged" in text_of(client.get(address), 400)
    overview = text_of(client.get("/"))
    assert "fx 1 1 1 0 0 0 0 0 0 0 0% (0/1)" in overview
    assert "whichever auto-applied matches got labels, and 1 of them has none" in overview
    assert "whichever" not in text_of(client.get("/?run=old"))


def test_long_lists_give_each_trial_once(cli, pages):
    names = [f"c{n}" for n in range(120)]
    cli.feed(
        *(record for name in names for record in (trace(name), label(name, "INV-2"))),
        *(trace("many", trialId=str(n)) for n in range(70)),
        paid("early", "Often"),
        trace("early"),
        *(paid(f"untried-{n}", "Often") for n in range(2100)),
    )
    client = pages()
    assert listed(client, "/incidents") == names[::-1]
    assert listed(client, "/search") == ["early", *["many"] * 70, *names[::-1]]
    assert listed(client, "/search", case="many") == ["many"] * 70
    cli.feed(label("c0"), label("c0", "INV-3"))
    assert listed(client, "/incidents") == ["c0", *names[:0:-1]]
    assert "70 trials of this case" in text_of(client.get("/case?id=many"))
    wait_until(lambda: "being indexed" not in text_of(client.get("/search?q=often")))
    assert "among the newest records" in text_of(client.get("/search?q=often"))
    assert listed(client, "/search", q="often") == ["early"]
    assert "Too many case ids" in text_of(client.get("/search?q=untried"))


def test_each_action_counts_once_and_shows_at_once_with_no_consumer(cli, pages):
    cli.feed(
        paid("c", setVersion="v1"),
        trace(trialId="1"),
        trace(trialId="2"),
        label(invoice="INV-2", at=ago(hours=-5)),
    )
    client = pages()
    seen_to = re.search(r'name="seen_to" value="(\d+)"', client.get("/case?id=c").text)[1]
    cli.feed(trace(trialId="3"))
    for _ in range(2):
        shown = text_of(submit(client, "ack", seen_to=seen_to, whole_case="", note="Reversed"))
        assert "The acknowledgement is recorded" in shown
        assert shown.count("2 incidents: Reversed") == 1
    assert [incident["trial"] for incident in cli.json("incidents")] == ["3"]
    assert listed(client, "/incidents", state="acknowledged") == ["c", "c"]

    for values, complaint in [
        ({"kind": "match"}, "at least one invoice"),
        (PICK | {"other:0": ""}, "has no invoice"),
        (PICK | {"category": "held-out"}, "kept for case sets"),
        (PICK | {"category": "a\tb"}, "control characters"),
        (PICK | {"nonce": ""}, "form is damaged"),
    ]:
        assert complaint in text_of(submit(client, "label", **values), 400)
    for _ in range(2):
        assert "The label is recorded. Go to" in text_of(submit(client, "label", **PICK))
    assert [event["expected"] for event in events_of(cli, "label")] == [expect("INV-2"), expect()]
    assert cli.outcomes() == {"correct-match": 3}
    submit(client, "label", kind="escalate", reasons="fx, ,typo")
    assert events_of(cli, "label")[-1]["expected"] == {
        "kind": "escalate",
        "reasonTags": ["fx", "typo"],
    }
    assert cli.outcomes() == {"wrong-match-auto": 3}


def test_plugin_task_is_explained_and_labelled(cli, pages):
    cli.write(PLUGIN, "paged_plugin.py")
    config = "task: paged_plugin:grade\noutcomes: [same, other]\npasses: [same]\nincidents: [other]"
    cli.ingest(trace(final={"n": 1}), label(expected={"kind": "fields", "fields": {"n": 2}}))
    cli("consume", "--once", "--config", cli.config(config))
    client = pages()
    assert "uncategorised 1 1 1 0 0 0" in text_of(client.get("/"))
    assert "other open incident They differ." in text_of(client.get("/case?id=c"))
    assert "not JSON" in text_of(submit(client, "label", expected="{"), 400)
    submit(client, "label", expected='{"kind": "fields", "fields": {"n": 1}}')
    assert cli.outcomes() == {"same": 1}


def test_store_fed_from_kafka_is_read_across_partitions_and_written_through_the_topic(
    cli, kafka, start_consumer, start_server
):
    names = [f"c{n}" for n in range(60)]
    records = (r for name in names for r in (paid(name), trace(name), label(name, "INV-2")))
    cli.ingest(*records, options=kafka)
    consumer = start_consumer(*kafka)
    consumer.metrics_when(lambda metrics: metrics.sum("open_incidents") == 60)
    client, partitions = start_server().client, Store(cli.store).partitions()
    assert len(partitions) > 1
    for path, query in (("/incidents", {}), ("/search", {}), ("/search", {"q": "inv 2"})):
        assert sorted(listed(client, path, **query)) == sorted(names)

    shown = submit(client, "label", "c7", **PICK)
    wait_until(lambda: "The label is recorded. Go to" in text_of(client.get(shown.url)))
    assert "59 open incidents" in text_of(client.get("/"))
    consumer.stop()
    assert "The label is sent to Kafka" in text_of(submit(client, "label", "c8", **PICK))
    for path in (cli.store / "log").glob("0.db*"):
        path.unlink()
    assert f"only {len(partitions) - 1} of the topic's" in text_of(client.get("/"))


def test_erased_case_leaves_the_word_index_while_the_server_runs(cli, pages):
    cli.feed(paid("gone", "Zyxwvut"), trace("gone"), paid("kept", "Acme"), trace("kept"))
    client = pages()

    def is_indexed():
        for path in cli.store.glob("search/*/*"):
            # SQLite's side files come and go.
            with suppress(FileNotFoundError):
                if b"zyxwvut" in path.read_bytes():
                    return True
        return False

    wait_until(lambda: listed(client, "/search", q="zyxwvut") == ["gone"] and is_indexed())
    cli("erase", "--case", "gone")
    assert not is_indexed()
    wait_until(lambda: listed(client, "/search", q="acme") == ["kept"])
    assert not is_indexed()
    assert listed(client, "/search") == ["kept"]
    assert "no such case" in text_of(client.get("/case?id=gone"), 404)


def test_word_index_is_made_again_where_it_is_damaged_or_of_another_log(cli, monkeypatch):
    monkeypatch.setattr(word_index, "PIECE_POSITIONS", 2)

    def found(word):
        with closing(Store(cli.store).open_log()) as log:
            index = word_index.WordIndex(cli.store, log)
            while index.backlog():
                index.advance(1)
            return index.find([word], 99, 99)

    cli.ingest(*(paid(f"c{n}", "Acme") for n in range(5)))
    assert found("acme") == [5, 4, 3, 2, 1]
    assert (found("acm"), found("acmes")) == ([5, 4, 3, 2, 1], [])
    monkeypatch.setattr(word_index, "_SPELLED_OUT_TERMS", 1)
    assert found("acm") == [5, 4, 3, 2, 1]
    (cli.store / "search/0/2.db").write_bytes(b"damaged" * 1000)
    assert found("acme") == [5, 4, 3, 2, 1]
    for path in (cli.store / "log").iterdir():
        path.unlink()
    cli.ingest(*(paid(f"c{n}", "Zenith") for n in range(3)))
    assert (found("acme"), found("zenith")) == ([], [3, 2, 1])


@pytest.mark.parametrize(
    ("text", "currency", "minor_units"),
    [
        ("1,250.5", "EUR", 125_050),
        ("1.250,50", "EUR", 125_050),
        (" 1\xa0250,5 ", "EUR", 125_050),
        ("1,250", "EUR", 125_000),
        ("-0.05", "EUR", -5),
        ("1,250", "JPY", 1250),
        ("1.250", "KWD", 1250),
        ("1250", "", 1250),
        ("1.250", "EUR", None),
        ("0,125", "KWD", None),
        ("12.5", "JPY", None),
        ("1e3", "EUR", None),
        ("9" * 30, "EUR", None),
        ("", "EUR", None),
    ],
)
def test_amount_is_read_exactly_or_refused(text, currency, minor_units):
    assert read_amount(text, currency) == minor_units
    if minor_units:
        assert read_amount(as_typed(minor_units, currency), currency) == minor_units
