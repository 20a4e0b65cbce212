import json
import re
from datetime import date
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from support.documents import counts
from support.records import match, trace

CONFIG = """
task: extract
id_field: doc_id
locale: en_IN
fields: {vendor_name: text, day: date, tax: money}
"""
GOLD = "doc_id,vendor_name,day,tax\n007,Müller,2026-04-03,1250.50\n008,Acme,2026-04-13,\n"
PREDICTED = "doc_id,vendor_name,day,tax\n007,MÜLLER,03/04/2026,1250.5\n008,Acme,,9\n"
ROWS = [
    {"doc_id": "007", "vendor_name": "Müller", "day": "2026-04-03", "tax": 1250.5},
    {"Doc ID": "008", "Vendor Name": "Acme", "day": "2026-04-13"},
]
EXPECTED = {
    "vendor_name": {"correct": 2},
    "day": {"correct": 1, "missing": 1},
    "tax": {"correct": 1, "hallucinated": 1},
}


def tables(cli, gold=GOLD, predicted=PREDICTED):
    gold = cli.write(gold, "gold") if gold else "gold"
    return "--gold", gold, "--pred", cli.write(predicted, "pred"), "--config", cli.config(CONFIG)


def by_field(report):
    return {name: counts(report, name) for name in report["fields"]}


@pytest.mark.parametrize(
    "gold",
    [
        GOLD,
        "\ufeff" + GOLD.replace("\n", "\r\n"),
        GOLD.replace("\n", "\r"),
        GOLD.replace(",", ";").replace("1250.50", "1.250,50"),
        "sep=;\n" + GOLD.replace(",", ";").replace("tax", "tax;Note, if any"),
        GOLD.replace(",", "\t").encode("utf-16"),
        GOLD.replace("doc_id,vendor_name", ' DOC ID , "Vendor Name"'),
        "Invoices, April\n\n,,,\n" + GOLD.replace("\n", "\n,,,\n\n"),
        GOLD.replace("1250.50", '"₹1,250.50"').replace("\n", ",,\n"),
        "Doc ID:,all\n" + GOLD,
        GOLD.replace("tax", "tax,Paid|open,Tax %"),
        '"Vendor\nname",doc_id,day,tax\nMüller,007,2026-04-03,1250.50\nAcme,008,2026-04-13,\n',
        GOLD.replace("50\n", "50,\n").replace(",\n", ",,\n"),
        re.sub(r"2026-04-(..)", r"\1/04/2026", GOLD),
        ROWS,
        json.dumps(ROWS, indent=2),
    ],
)
def test_a_table_gives_the_same_result_however_it_was_saved(cli, gold):
    report = cli.json("grade", *tables(cli, gold))
    assert by_field(report) == EXPECTED
    assert report["fields"]["tax"]["implicit_nulls"] == 1


def test_a_workbook_is_read_as_its_user_sees_it(cli):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("April")
    for row in (
        ["Invoices"],
        [],
        [None, "Doc ID", "Vendor name", "Day", "Tax"],
        [None, 7, "Müller", date(2026, 4, 3), 1250.5],
        [None, "008", "Acme", date(2026, 4, 13)],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save("gold")
    assert by_field(cli.json("grade", *tables(cli, None))) == EXPECTED
    book.copy_worksheet(sheet)
    book.save("gold")
    assert "several sheets (April, April Copy)" in cli("grade", *tables(cli, None), status=2).err


def workbook(*rows):
    book = Workbook()
    for row in (["doc_id", "vendor_name", "day", "tax", "note"], *rows):
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    ("kind", "number", "shown_as", "text"),
    [
        ("identifier", 7, '"INV-"0000', "INV-0007"),
        ("identifier", 123456, r"000\-0000", "012-3456"),
        ("identifier", 1234, "00000;@", "01234"),
        ("identifier", 12345, "00-0", "1234-5"),
        ("number", 18, r"0\%", "18"),
        ("number", 0.18, "0.0%_);(0.0%)", "18"),
    ],
)
def test_a_workbooks_number_is_read_as_its_format_shows_it(cli, kind, number, shown_as, text):
    book = workbook(["a", None, None, number])
    book.active["D2"].number_format = shown_as
    book.save("gold")
    config = cli.config(f"task: extract\nid_field: doc_id\nfields: {{tax: {kind}}}")
    files = tables(cli, None, f"doc_id,tax\na,{text}\n")[:4]
    assert counts(cli.json("grade", *files, "--config", config), "tax") == {"correct": 1}


def test_a_merged_cell_counts_in_each_of_its_rows(cli):
    book = workbook(["007", "Acme", None, 1250.5, "=1+1"], ["008"], ["009"])
    book.active.merge_cells("B2:B3")
    book.save("gold")
    report = cli.json("grade", *tables(cli, None))
    assert counts(report, "vendor_name") == {"wrong": 1, "correct": 1, "abstain_ok": 1}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["008", None, None, "=D2*2"], "gold:3: tax is a formula that was never calculated"),
        ([1234567890123456789], "gold:3: doc_id is a number of over 15 digits"),
    ],
)
def test_a_value_that_the_workbook_does_not_hold_is_refused(cli, row, message):
    workbook(["007", "Müller", None, 0], row).save("gold")
    assert message in cli("grade", *tables(cli, None), status=2).err


def test_a_formula_gives_its_saved_result_unless_that_is_a_librarys_placeholder(cli):
    def saved_with(result, calculated):
        book = workbook(["007", None, None, "=1+1"])
        book.calculation.fullCalcOnLoad = not calculated
        book.save("written")
        with ZipFile("written") as written, ZipFile("gold", "w") as saved:
            for name in written.namelist():
                saved.writestr(name, re.sub(rb"<v ?/>|<v></v>", result, written.read(name)))
        return tables(cli, None, "doc_id,tax\n007,0\n")

    assert counts(cli.json("grade", *saved_with(b"<v>0</v>", True)), "tax") == {"correct": 1}
    assert "never calculated" in cli("grade", *saved_with(b"<v>0</v>", False), status=2).err


def test_grouping_among_decimal_commas_is_judged_by_its_vendors_locale(cli):
    config = cli.config(CONFIG + "locales: {by: vendor_name, values: {Müller: de_DE}}")

    def arguments(vendor):
        gold = f"doc_id;vendor_name;day;tax\n1;Müller;;5,50\n2;{vendor};;1.200\n"
        files = tables(cli, gold, "doc_id;tax\n1;5.5\n2;1200\n")[:4]
        return "grade", *files, "--config", config

    assert counts(cli.json(*arguments("Müller")), "tax") == {"correct": 2}
    assert 'gold:3: tax is "1.200"' in cli(*arguments("Acme"), status=2).err


def test_a_field_that_only_the_predictions_have_is_null_unless_gold_comes_alone(cli):
    files = tables(cli, "doc_id,vendor_name\n007,Müller\n008,Acme\n")
    result = cli("grade", *files, "--json")
    assert "gold has no day, tax, so a predicted value there is hallucinated" in result.err
    assert counts(json.loads(result.out), "day") == {"hallucinated": 1, "abstain_ok": 1}
    cli("ingest", *files[2:])
    cli("ingest", *files[:2])
    cli("consume", "--once")
    assert counts(cli.json("report"), "day") == {"pending": 2}


def test_an_encoding_that_would_garble_the_other_table_is_refused(cli):
    files = tables(cli, GOLD.encode("cp1252"))
    assert "pred is UTF-8" in cli("grade", *files, "--encoding", "cp1252", status=2).err


def test_a_table_can_come_from_a_pipe(cli):
    result = cli("grade", *tables(cli)[2:], "--gold", "-", "--json", stdin=GOLD.encode())
    assert by_field(json.loads(result.out)) == EXPECTED


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        (GOLD + "007,x,,\n", 'gold:4: the doc_id "007" is repeated from line 2'),
        (GOLD.replace("007", "7"), 'pred:2: the id "007" doesn\'t join "7" in gold'),
        (GOLD.replace("00", "A"), 'No id joins: gold has "A7", "A8"'),
        (GOLD.encode("cp1252"), "--encoding cp1252"),
        (GOLD.replace("doc_id", "number"), 'no header with the column "doc_id"'),
        ("Gold\nDoc ID\n007\n", 'gold:2: the header has only the column "doc_id"'),
        (GOLD.replace("1250.50", "1250,50"), "gold:2: the row has 5 cells and the header 4"),
        (GOLD.replace("Acme", '"Acme'), "gold:3: not valid CSV"),
        (GOLD + ",Total,,1250.50\n", "gold:4: the row's doc_id is empty"),
        (GOLD + "Total,,,1250.50\n", "gold:4: the row is a total"),
        (GOLD.replace(",", ";").replace(".", ",") + "9;;;1.200\n", 'gold:4: tax is "1.200"'),
        (GOLD.replace(",", "\t").replace(".", ",") + "9\t\t\t1.200 €\n", 'tax is "1.200 €"'),
        (GOLD.replace("Acme,2026-04-13,", "1,5,,"), "gold:3: the row has more cells"),
        (GOLD.replace("008", "1.23457E+11"), "gold:3: a spreadsheet has cut the doc_id down"),
        (GOLD.replace("008", '="008"'), 'the id "008" doesn\'t join'),
        (GOLD.replace("tax", "Tax %"), 'Gold has "Tax %", and no "tax"'),
        (json.dumps({"documents": ROWS}), "No row can be used: each needs its own doc_id"),
        (GOLD + "Exported on Monday\n", "gold:4: the row has one cell"),
        (re.sub(r"2026-04-(..)", r"04/\1/2026", GOLD), "other dates start with the month"),
        (GOLD.replace("day", "TAX"), 'two columns stand for "tax"'),
        (GOLD.partition("\n")[0], "gold has no rows"),
        (b"PK\x03\x04 cut off", "not a readable xlsx workbook"),
        (b"\xd0\xcf\x11\xe0", "old .xls workbook"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause_and_nothing_is_stored(cli, gold, message):
    assert message in cli("ingest", *tables(cli, gold), status=2).err
    cli("consume", "--once")
    assert cli.json("report")["trials"] == 0


def test_a_field_that_is_in_neither_file_is_refused(cli):
    renamed = (text.replace("tax", "taxes") for text in (GOLD, PREDICTED))
    refusal = cli("grade", *tables(cli, *renamed), status=2).err
    assert '"tax" is in neither file; did you mean "taxes"?' in refusal


def test_the_named_encoding_and_skip_invalid_get_past_those_refusals(cli):
    files = ((GOLD + ",Total,,5\n").encode("cp1252"), PREDICTED.encode("cp1252"))
    report = cli.json("grade", *tables(cli, *files), "--encoding", "cp1252", "--skip-invalid")
    assert by_field(report) == EXPECTED


def test_gold_without_a_prediction_is_missing_and_a_prediction_without_gold_is_pending(cli):
    report = cli.json("grade", *tables(cli, GOLD + "009,X,,null\n", PREDICTED + "010,Y,,\n"))
    assert counts(report, "vendor_name") == {"correct": 2, "missing": 1, "pending": 1}
    tax = report["fields"]["tax"]
    assert (tax["null_support"], tax["implicit_nulls"]) == (2, 1)


def test_tables_taken_in_twice_count_once_and_corrected_gold_regrades(cli):
    cli("ingest", *tables(cli))
    assert "Stored 0; already had 4" in cli("ingest", *tables(cli)).out
    cli("consume", "--once")
    assert by_field(cli.json("report")) == EXPECTED

    cli("ingest", "--gold", cli.write("doc_id,tax\n008,9.00\n"))
    cli("ingest", *tables(cli))
    cli("consume", "--once")
    assert by_field(cli.json("report")) == EXPECTED | {"tax": {"correct": 2}}


def test_changed_predictions_need_a_run_of_their_own(cli):
    cli("ingest", *tables(cli))
    changed = tables(cli, predicted=PREDICTED.replace(",9", ","))
    assert "a new --run" in cli("ingest", *changed).err
    cli("ingest", *changed, "--run", "second")
    cli("consume", "--once")
    assert counts(cli.json("report", "--run", "default"), "tax") == EXPECTED["tax"]
    assert counts(cli.json("report", "--run", "second"), "tax") == {"correct": 1, "abstain_ok": 1}


def test_predictions_without_an_extract_config_are_refused(cli):
    assert "Pass --config" in cli("grade", *tables(cli)[:4], status=2).err


@pytest.mark.parametrize(
    "labels",
    [
        "caseId,invoiceId,amountMinor,kind\n01,007,125050,\n02,,,escalate\n01,B,-50,\n",
        "Reviewed\nPayment ID;Invoice ID;Amount;Currency;Kind\n"
        "01;B;-0,50;EUR;Match\n01;007;1.250,50;eur;Match\n02;;;;Escalate\n",
    ],
)
def test_reviewers_rows_become_one_label_for_each_case(cli, labels):
    split = match("007", amount=125050)
    split["allocations"].append({"invoiceId": "B", "amountMinor": -50})
    traces = cli.write([trace("01", final=split), trace("02")])
    expected = {"correct-match": 1, "wrong-match-auto": 1}
    assert cli.outcomes("grade", traces, "--gold", cli.write(labels)) == expected
    assert cli.outcomes("grade", traces, cli.write(labels, "labels.csv")) == expected


def test_a_reviews_date_is_read_if_it_has_one_reading(cli):
    header = "caseId,kind,at\n"
    cli("ingest", "--gold", cli.write(f"{header}c,escalate,23.04.2025\n"))
    assert cli.json("show", "c")["events"][0]["at"] == "2025-04-23T00:00:00Z"
    unclear = cli.write(f"{header}c,escalate,03/04/2025\n")
    assert "expected ISO 8601" in cli("ingest", "--gold", unclear, status=2).err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("c,A,1.250,EUR,", "may mark decimals or thousands"),
        ("c,A,12.5,JPY,", "a whole number of minor units"),
        ("c,A,#DIV/0!,EUR,", 'amount is "#DIV/0!"'),
        ("c,A,5,,", "amount and a currency"),
        ("c,,,,", 'or the kind "escalate"'),
        ("c,A,5,EUR,\nc,,,,escalate", 'or the kind "escalate"'),
        ("c,A,5,EUR,\nc,A,5,EUR,", 'the invoice "A" is repeated'),
        ("c,A,5,EUR,\n,B,5,EUR,", "caseId is empty"),
    ],
)
def test_an_unclear_review_is_refused(cli, rows, message):
    labels = cli.write(f"caseId,invoiceId,amount,currency,kind\n{rows}\n")
    assert message in cli("ingest", "--gold", labels, "--skip-invalid", status=2).err
