import csv
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from openpyxl import load_workbook

from streamgrade.events.codec import own_schema
from streamgrade.events.models import AuditOpened, CaseDrawn
from streamgrade.review.audit.drawing import Drawn
from streamgrade.store.directory import Store
from support.pages import text_of
from support.records import ago, case, escalation, expect, label, match, payment, trace

FIXTURES = {
    "invoices": [
        {"id": name, "customerId": "C", "currency": "EUR", "openMinor": 100, "rank": rank}
        for rank, name in enumerate(("INV-2", "INV-1"))
    ]
}


def traffic(count, prefix="p", confidence=0.97, category="exact", **more):
    for n in range(count):
        case_id = f"{prefix}{n:03}"
        yield case(case_id, category=category, payment=payment(), fixtures=FIXTURES)
        yield trace(case_id, final=match(confidence=confidence), **{"at": ago(days=2), **more})


def rows_of(cli, name):
    with (cli.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def review(cli, *options, wrong=0, skipped=0):
    """Draw, fill the sheet in and take it back. Return the drawn ids, the wrong ones first."""
    name = f"sheet{len(list(cli.folder.iterdir()))}.csv"
    cli("audit", "--out", name, *options, *(["--seed", 1] if options else []))
    rows = rows_of(cli, name)
    for n, row in enumerate(rows[: len(rows) - skipped]):
        row.update(invoiceId="INV-2" if n < wrong else "INV-1", amount="1.00", currency="EUR")
    with (cli.folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    cli("ingest", "--gold", name)
    cli("consume", "--once")
    return [row["caseId"] for row in rows]


def audited(cli, *options):
    return cli.json("report", *options)["audited"]


def test_without_an_audit_reports_say_what_precision_rests_on_and_load_none_of_this(cli):
    cli.feed(*traffic(3), label("p000"))
    for command in (["report"], ["replay", "--threshold", "0.95"], ["sweep"]):
        assert "whichever trials got labels" in cli(*command).out
        assert cli.json(*command)["audited"] is None
    program = [sys.executable, "-X", "importtime", "-m", "streamgrade", "report"]
    imports = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    assert "streamgrade.replay.report" in imports
    assert "analysis.audit" not in imports


def test_reviewed_sample_gives_a_weighted_precision_beside_the_plain_one(cli):
    cli.feed(*traffic(400), *traffic(10, "r", category="fx"))
    drawn = review(cli, "--size", 60, wrong=2)
    common = sum(name.startswith("p") for name in drawn)
    report = cli.json("report")
    assert report["auto_applied"]["precision"] == 58 / 60
    assert 60 - common > 60 * 10 / 410
    assert report["audited"]["precision"] == pytest.approx(1 - 2 * 400 / common / 410)
    assert 0.85 < report["audited"]["lower_bound"] < 0.9
    assert report["categories"]["fx"]["audited"]["drawn"] == 60 - common
    assert report["categories"]["exact"]["audited"]["wrong"] == 2
    assert "Audited precision: 96." in cli("report", "--html", "r.html").out
    assert "audited precision" in (cli.folder / "r.html").read_text()
    assert "audit draw" in cli("show", drawn[0]).out
    replay = cli.json("replay", "--threshold", "0.99")
    assert (replay["audited"], replay["live"]["audited"]) == (None, report["audited"])
    assert "audited precision" in cli("replay", "--threshold", "0.99").out


def test_drawn_payment_without_a_label_counts_as_wrong_in_the_bound(cli):
    cli.feed(*traffic(200))
    drawn = review(cli, "--size", 40, skipped=5)
    before = audited(cli)
    assert (before["precision"], before["unlabelled"]) == (1, 5)
    assert "counts 5 drawn payments without a label as wrong" in cli("report").out
    assert review(cli, wrong=5) == drawn[-5:]
    assert audited(cli)["lower_bound"] == before["lower_bound"]


def test_what_no_audit_could_have_drawn_is_not_covered_even_after_a_restore(cli):
    cli.feed(*traffic(60), *traffic(5, "other", run="b"), *traffic(5, "off", mode="offline"))
    cli.feed(trace("edge", at=ago(days=3)), trace("end", at=ago(days=1)))
    review(cli, "--size", 30, "--run", "default")
    cli.feed(*traffic(7, "late"), *traffic(3, "new", at=ago(hours=1)))
    figures = audited(cli)
    assert (figures["covered_payments"], figures["payments"]) == (62, 82)
    assert "says nothing of 20 more" in cli("report").out
    assert audited(cli, "--run", "b") is audited(cli, "--since", "2h") is None
    assert audited(cli, "--since", "60h", "--until", "36h")["covered_payments"] == 60
    assert cli.json("replay", "--as-of", "1h")["audits"] == []

    cli("export", "--events", "backup")
    cli.ingest(label("renumbers the log"), options=["--store", "copy"])
    cli("ingest", *(cli.folder / "backup").glob("*.avro"), "--store", "copy")
    cli("consume", "--once", "--store", "copy")
    assert audited(cli, "--store", "copy") == figures


def test_sweep_recommends_by_the_audit_and_names_the_selection_that_it_covers(cli):
    cli.feed(*traffic(300), *traffic(100, "low", confidence=0.6))
    sweep = ["sweep", "--thresholds", "0.5,0.9", "--min-precision", "0.9"]
    assert cli.json(*sweep)["recommended"] is None
    drawn = review(cli, "--size", 100, wrong=8)
    assert drawn[7].startswith("low")
    result = cli.json(*sweep)
    best = result["recommended"]
    assert best["threshold"] == result["categories"]["exact"]["recommended"]["threshold"] == 0.9
    assert best["guaranteed_without_audit"] < 0.3 < 0.9 < best["guaranteed_precision"] < 0.97
    assert "with about 380 auto-applied" in cli(*sweep[:-1], "0.99").out

    cli.feed(*traffic(100, "new", at=ago(hours=1)))
    said = cli(*sweep).out
    assert "No threshold is shown" in said
    options = said.partition("the last one's trials: ")[2].splitlines()[0].split()
    assert "Use a threshold of 0.9." in cli(*sweep, *options).out


def test_small_audit_costs_a_fully_labelled_store_little_of_its_guarantee(cli):
    cli.feed(*traffic(300), *(label(f"p{n:03}") for n in range(300)))
    assert "Every drawn payment has a label" in cli("audit", "--size", 10, "--out", "a.csv").err
    assert audited(cli)["lower_bound"] > 0.98
    cli("audit", "--out", "a.csv", "--relabel")
    assert [row["invoiceId"] for row in rows_of(cli, "a.csv")] == [""] * 10


def test_known_mistakes_outside_the_sample_cap_the_estimate(cli):
    cli.feed(*traffic(100))
    others = sorted({f"p{n:03}" for n in range(100)} - set(review(cli, "--size", 20)))
    cli.feed(*(label(name, "INV-2") for name in others[:30]))
    assert audited(cli)["precision"] == audited(cli)["lower_bound"] == 0.7


def test_same_seed_draws_a_new_sample_each_time_and_audits_add_up(cli):
    cli.feed(*traffic(300))
    first, one = review(cli, "--size", 40), audited(cli)
    assert set(review(cli, "--size", 40)) - set(first)
    assert 1 - audited(cli)["lower_bound"] == pytest.approx((1 - one["lower_bound"]) / 2, rel=0.03)
    assert [audit["unlabelled"] for audit in cli.json("audit")] == [0, 0]


def test_category_that_labels_change_has_no_audited_figure_of_its_own(cli):
    cli.feed(*traffic(100), *traffic(100, "q", category="partial"))
    drawn = review(cli, "--size", 60)
    cli.feed(label(drawn[0], "INV-2", category="fx"))
    report = cli.json("report")
    assert [name for name, f in report["categories"].items() if f["audited"]] == ["partial"]
    # Under its new category, the mistake would not be auto-applied. Its undrawn twins would.
    strict = cli.json("replay", "--config", cli.config("thresholds: {fx: never}"))
    assert strict["audited"]["lower_bound"] == pytest.approx(
        report["audited"]["lower_bound"], abs=0.002
    )


def test_derived_categories_keep_the_overall_figure(cli):
    cli.ingest(*traffic(50, category=None))
    cli("consume", "--once", "--config", cli.config("derive_categories: true"))
    review(cli, "--size", 30)
    report = cli.json("report")
    assert report["audited"]["drawn"] == 30
    assert {f["audited"] for f in report["categories"].values()} == {None}
    assert cli.json("sweep")["points"][0]["audited"]["drawn"] == 30


def test_erased_payment_leaves_the_sample(cli):
    cli.feed(*traffic(40))
    drawn = review(cli, "--size", 20)
    cli("erase", "--case", drawn[0])
    figures = audited(cli)
    assert (figures["covered_payments"], figures["drawn"], figures["unlabelled"]) == (39, 19, 0)
    assert "1 drawn payment, since erased" in cli("report").out


def test_config_that_allows_more_tools_is_not_covered(cli):
    cli.feed(*traffic(20))
    review(cli, "--size", 10)
    replay = cli.json("replay", "--config", cli.config("allowed_tools: [write_off]"))
    assert replay["audited"] is None
    assert "allows more tools" in replay["warnings"][0]


def test_sample_that_was_recorded_only_in_part_is_not_used(cli, monkeypatch):
    class FullDisk:
        def __init__(self, sink):
            self.sink = sink

        def append(self, entries):
            self.sink.append(entries[:3])
            raise OSError(28, "No space left on device")

    record = Drawn.record
    monkeypatch.setattr(Drawn, "record", lambda drawn, sink: record(drawn, FullDisk(sink)))
    cli.feed(*traffic(20))
    cli("audit", "--size", 10, status=2)
    cli("consume", "--once")
    assert cli.json("audit") == cli.json("report")["audits"] == []


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
def test_sheet_hides_the_answer_keeps_text_as_text_and_comes_back(cli, name):
    ids, text = ["-7", "007", "=A1", "z"], "=HYPERLINK(1)\x00\uffff"
    paid = payment() | {"remittance": text, "suggestion": "SECRET"}
    finals = [match("SECRET", 0.4321), match("SECRET", 0.9876), escalation(), match()]
    cli.feed(
        *(case(n, category="SECRET", payment=paid, fixtures=FIXTURES) for n in ids[:3]),
        *(trace(n, final=final) for n, final in zip(ids, finals, strict=True)),
    )
    cli("audit", "--size", 10, "--out", name)
    path = cli.folder / name
    assert path.stat().st_mode & 0o077 == 0
    assert "has no answers" in cli("ingest", "--gold", name, status=2).err
    if name.endswith("xlsx"):
        book = load_workbook(path)
        assert "f" not in {cell.data_type for row in book.active for cell in row}
        table = [[cell or "" for cell in row] for row in book.active.values]
        for number in (2, 3):
            book.active.cell(number, 7, "INV-1"), book.active.cell(number, 8, 1)
        book.active.cell(4, 9, "Escalate")
        book.save(path)
    else:
        table = list(csv.reader(path.read_text("utf-8-sig").splitlines(True)))
        assert not any(cell.startswith(("=", "-")) for row in table for cell in row)
        table[1][6:8] = table[2][6:8] = "INV-1", "1,00"
        table[3][8] = "Escalate"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(table)
    assert [row[0].lstrip("'") for row in table[1:]] == ids
    assert table[1][5] == "INV-1 of C: EUR 1.00 open\nINV-2 of C: EUR 1.00 open"
    assert not any(word in str(table) for word in ("SECRET", "4321", "9876", "rank"))
    assert "no answer yet: 1" in cli("ingest", "--gold", name).err
    cli("consume", "--once")
    once = dict.fromkeys(("wrong-match", "wrong-match-auto", "correct-abstain", "pending"), 1)
    assert cli.outcomes() == once


def test_sheet_names_the_customer_and_takes_amounts_in_the_invoices_currency(cli):
    yen = {"id": "INV-9", "customerId": 7, "currency": "JPY", "openMinor": 160}
    ledgers = {
        "a": {"invoices": [yen, "junk"], "customers": [{"id": 7, "name": "Kato KK"}]},
        "b": {"invoices": [yen, *FIXTURES["invoices"]]},
        "c": [1, 2],
    }
    cli.feed(*(case(n, payment=payment(), fixtures=ledgers[n]) for n in "abc"), *map(trace, "abc"))
    cli("audit", "--size", 10, "--out", "a.csv")
    rows = rows_of(cli, "a.csv")
    assert [row["currency"] for row in rows] == ["JPY", "", "EUR"]
    assert rows[0]["ledger"] == "INV-9 of Kato KK: JPY 160 open"


def test_sheet_and_page_show_what_the_booking_depends_on(cli, pages):
    invoice = {"id": "A", "customerId": "C", "currency": "USD", "amountMinor": 900, "openMinor": 0}
    others = [invoice | {"id": f"0-{n}"} for n in range(50)]
    fixtures = {
        "invoices": [*others, invoice | {"reference": "PO-7741", "dueDate": "2026-05-01"}],
        "customers": [{"id": "C", "name": "Kato KK", "aliases": ["Kato Treasury"]}],
        "rates": [{"from": "USD", "to": "EUR", "rate": 0.9}, {"from": "USD"}, 7],
    }
    cli.feed(case(payment=payment() | {"remittance": "po 7741"}, fixtures=fixtures), trace())
    cli("audit", "--size", 10, "--out", "a.csv")
    ledger = rows_of(cli, "a.csv")[0]["ledger"]
    assert "USD 0.00 open of USD 9.00" in ledger
    for shown in (ledger, text_of(pages().get("/audit"))):
        for fact in ("reference PO-7741, due 2026-05-01", "also Kato Treasury", "1 USD = 0.9 EUR"):
            assert fact in shown


def test_label_from_the_sheet_reaches_a_trial_with_a_set_version(cli):
    withdrawn = {"caseId": "c", "expected": None, "setVersion": "v2", "at": ago(days=1)}
    cli.feed(case(setVersion="v2", payment=payment(), expected=expect()), withdrawn, trace())
    review(cli, "--size", 10)
    assert cli.outcomes() == {"correct-match": 1}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--since", "7d"], "Add --size"),
        (["--out", "a.csv"], "no audit to write"),
        (["--size", 10, "--out", "a.txt"], ".xlsx or .csv"),
        (["--size", 10, "--out", "taken.csv"], "may hold a reviewer's work"),
        (["--size", 10, "--out", "nowhere/a.csv"], "no folder"),
        (["--size", 10, "--run", "typo"], "no run"),
        (["--size", 10, "--since", "1h"], "no shadow or live trial"),
    ],
)
def test_mistaken_command_draws_nothing(cli, options, says):
    cli.feed(*traffic(2))
    cli.write("", "taken.csv")
    assert says in cli("audit", *options, status=2).err
    assert cli.json("audit") == []


def test_audit_travels_through_kafka_and_a_part_of_it_is_never_used(cli, kafka):
    cli.ingest(*traffic(60), options=kafka)
    cli("consume", "--once", *kafka)
    drawn = review(cli, "--size", 30, wrong=1)
    cli.feed(*traffic(5, "late"))
    figures = audited(cli)
    assert (figures["covered_payments"], figures["drawn"], figures["wrong"]) == (60, 30, 1)
    cli("consume", "--once", *kafka, "--store", "second", "--group", "second")
    assert audited(cli, "--store", "second") == figures
    cli("export", "--events", "backup")
    cli("ingest", *(cli.folder / "backup").glob("*.avro"), "--store", "merged")
    cli("consume", "--once", "--store", "merged")
    assert audited(cli, "--store", "merged") == figures

    store = Store(cli.store)
    for partition in store.partitions():
        with closing(store.open_log(partition)) as log:
            if not list(log.all_of(AuditOpened, log.end())) and any(map(log.history, drawn)):
                lagging, bookmark = partition, log.bookmark()
    # As if this partition had stopped before the draw, and then moved to another consumer.
    for synced_at, says in ((1, "has not come yet"), (0, "only part of the topic")):
        with closing(store.open_log(lagging)) as log, closing(sqlite3.connect(log.path)) as db:
            with db:
                header = own_schema(CaseDrawn).header
                db.execute("DELETE FROM events WHERE substr(message, 1, 10) = ?", (header,))
            log.append_messages([], bookmark._replace(synced_at=synced_at))
        report = cli.json("report")
        assert report["audited"] is None
        assert says in report["warnings"][-1]
    assert "needs the whole topic" in cli("audit", "--size", 10, status=2).err
