"""Public data, labelled by price-parser's maintainers, the ICDAR 2019 organisers and DocuPipe."""

import csv
import json
from datetime import date
from decimal import Decimal

import pytest
from dateutil.parser import parse

from streamgrade.grading.extract.amounts import read_amount
from streamgrade.grading.extract.dates import read_date
from support.documents import counts
from support.records import shared_data

WEB_GROUPS = {"EXAMPLES", "EXAMPLES_2", "EXAMPLES_3", "EXAMPLES_NO_CURRENCY", "EXAMPLES_NO_PRICE"}
INVOICES = ["C7fe2lau", "DtfW60lS", "Eet2wW3x", "nESapyAA", "yTRFKVPx"]


def fitting_locale(price):
    """Return a locale whose decimal mark turns the label's text into the label's amount."""
    text, amount = price["expected_amount_text"], price["expected_amount"]
    with_point = "".join(char for char in text if char.isdigit() or char == ".")
    fits = amount and with_point.count(".") < 2 and Decimal(with_point or 0) == Decimal(amount)
    return "en_US" if fits else "de_DE"


def test_web_prices_are_read_right_or_not_at_all():
    with (shared_data("prices") / "prices.csv").open(encoding="utf-8") as file:
        prices = [row for row in csv.DictReader(file) if row["group"] in WEB_GROUPS]
    right, misread = 0, []
    for price in prices:
        try:
            amount = read_amount(price["string"], fitting_locale(price))
        except ValueError:
            right += not price["expected_amount"]
            continue
        if price["expected_amount"] and amount == Decimal(price["expected_amount"]):
            right += 1
        else:
            misread.append(price["string"])
    assert (len(prices), right, misread) == (1021, 995, ["- $44.99"])


def test_every_sroie_date_and_total_is_read():
    lines = (shared_data("sroie") / "gold_train.jsonl").read_text(encoding="utf-8").splitlines()
    receipts = [json.loads(line) for line in lines]
    for receipt in receipts:
        text = receipt["date"].strip("()")
        if text.isdigit() and not text.startswith("201"):
            text = f"{text[:2]}/{text[2:4]}/{text[4:]}"
        theirs = parse(text, dayfirst=not text.startswith("201")).date()
        assert date(2010, 1, 1) < read_date(receipt["date"], "en_MY") == theirs
    totals = [receipt["total"] for receipt in receipts if receipt["total"]]
    for total in totals:
        assert read_amount(total, "en_MY") == Decimal(total.strip("RM$ ").replace(",", ""))
    assert (len(receipts), len(totals)) == (626, 625)


def leaves(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, f"{path}[]")
    elif value not in (None, ""):
        yield path, value


@pytest.mark.parametrize(("model", "wrong"), [("gemini", 7), ("gpt", 5)])
def test_docubench_invoices_give_a_report_of_every_labelled_value(cli, model, wrong):
    folder, totals = shared_data("docubench"), {}
    for name in INVOICES:
        gold = json.loads((folder / "labels" / f"{name}.json").read_bytes())
        predicted = json.loads((folder / "results" / model / f"{name}.json").read_bytes())["data"]
        values = list(leaves(gold))
        fields = {
            path: "date" if "Date" in path else "number" if type(value) is float else "text"
            for path, value in values
        }
        report = cli.json(
            "grade",
            *("--gold", cli.write([gold | {"id": name}])),
            *("--pred", cli.write([predicted | {"id": name}])),
            *(
                "--config",
                cli.config(f"task: extract\nlocale: en_GB\nfields: {json.dumps(fields)}"),
            ),
        )
        assert sum(field["support"] for field in report["fields"].values()) == len(values)
        for field in fields:
            for outcome, n in counts(report, field).items():
                totals[outcome] = totals.get(outcome, 0) + n
    assert totals == {"correct": 226 - wrong, "wrong": wrong, "abstain_ok": 1}
