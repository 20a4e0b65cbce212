"""The starter cases, and seeded payments as messy as a bank's, with identifiers planted in them."""

import json
import unicodedata

from anyascii import anyascii

from support.records import ROOT

STARTER = [
    json.loads(line)
    for path in sorted((ROOT / "streamgrade/harness/starter/cases").glob("*.jsonl"))
    for line in path.read_text().splitlines()
]

_NAMES = [
    *("Halvorsen Quarry Ltd", "Müllerhöf Käserei GmbH", "Société Écrivain SARL", "Zoë O'Rourke"),
    *("Łódzka Wytwórnia Sp. z o.o.", "Северная Звезда", "Ελληνική Ναυτιλία", "株式会社空野精機"),
    *(
        "Straßenbau Weißgerber AG",
        "शर्मा ट्रेडर्स",
        "Yild\u0131z İnşaat",
        "Pemberton-Wick & Daughters Co",
    ),
]
_CONTACTS = [
    *("DE89 3704 0044 0532 0130 00", "IBAN GB29NWBK60161331926819 BIC NWBKGB2L"),
    *("fr1420041010050500013m02606", "jo.quimby@halvorsen-mail.example", "+44 20 7946 0958"),
    *("Tel. 030/23125678", "06 12 34 56 78", "(415) 555-2671", "4111 1111 1111 1111"),
    "sort code 60-16-13 acct 31926819",
]
_ID_FORMS = ["INV-{}", "{}", "INV-2026-{}", "RE/00{}", "F{}", "2026/{}"]


def case_parts(case):
    return {key: case[key] for key in ("payment", "fixtures", "expected")}


def _written(name, rng):
    spellings = [name] * 6 + [name.upper(), name.lower(), anyascii(name), name[:-3]]
    spellings += [unicodedata.normalize("NFD", name), name.replace(" ", "")]
    return rng.choice([*spellings, name[:2] + name[3] + name[2] + name[4:]])


def _cited(invoice_id, number, rng):
    at = rng.randrange(1, len(number) - 1)
    slips = [
        number[:at] + number[at + 1] + number[at] + number[at + 2 :],
        number[:at] + number[at + 1 :],
        f"{number[:at]} {number[at:]}",
    ]
    whole = [invoice_id, invoice_id.lower(), f"invoice {number}", f"Rechnung Nr. {number}"]
    return rng.choice(whole * 3 + [invoice_id.replace(number, slip) for slip in slips])


def messy_case(rng):
    """Return a case, and the texts that must not outlive its rewriting."""
    name, other = rng.sample(_NAMES, 2)
    form, digits = rng.choice(_ID_FORMS), rng.choice([4, 5, 6, 10])
    start = rng.randrange(3 * 10 ** (digits - 1), 9 * 10 ** (digits - 1))
    numbers = [str(start + step) for step in rng.sample(range(rng.choice([6, 900])), 5)]
    customer = f"C-{rng.randrange(10_000, 29_999)}"
    invoices = []
    for number in numbers:
        amount = rng.randrange(1000, 900_000)
        invoices.append(
            {"id": form.format(number), "customerId": customer, "currency": "EUR"}
            | {"amountMinor": amount, "openMinor": rng.choice([amount] * 8 + [amount // 2, 0])}
        )
    paid = invoices[: rng.choice([1, 1, 2, 3])]
    invoices = rng.choice([invoices, invoices, paid])
    numbers = numbers[: len(invoices)]
    share = rng.choice([1, 1, 1, 2]) if len(paid) == 1 else 1
    booked = [{"invoiceId": i["id"], "amountMinor": i["openMinor"] // share} for i in paid]
    total, is_foreign = sum(item["amountMinor"] for item in booked), rng.random() < 0.15
    contacts = rng.sample(_CONTACTS, 3)
    text = [_cited(i["id"], number, rng) for i, number in zip(paid, numbers, strict=False)]
    extras = [_written(name, rng), contacts[0], "thank you", "12.03.2026", f"{total / 100:.2f}"]
    text += ["part"] * (share > 1) + [extra for extra in extras if rng.random() < 0.15]
    rng.shuffle(text)
    payment = {
        "id": f"PAY-{rng.randrange(10**6, 10**7)}",
        "amountMinor": round(total * 1.0837) if is_foreign else total,
        "currency": "USD" if is_foreign else "EUR",
        "payer": _written(name, rng),
        "remittance": rng.choice([" ", ", ", " + "]).join(text),
        "date": "2026-04-07",
        "debtorAccount": {"iban": "NL91ABNA0417164300"},
        "x": {
            "lines": [contacts[1], f"from {name}"],
            customer: 1,
            "ultimateDebtor": "Ingrid Vasko",
        },
    }
    customers = [{"id": customer, "name": name, "notes": contacts[2], "tel": 4930123456}]
    fixtures = {
        "invoices": sorted(invoices, key=lambda invoice: invoice["id"]),
        "customers": [*customers, {"id": "ZEPHYR", "name": other}],
        "rates": [{"from": "EUR", "to": "USD", "rate": 1.0837}],
    }
    is_settled = not all(invoice["openMinor"] for invoice in paid)
    expected = {"kind": "match", "allocations": booked}
    expected = {"kind": "escalate", "reasonTags": ["duplicate"]} if is_settled else expected
    words = [w for n in (name, other) for w in n.split() if len(w) > 4 and not w.endswith(".")]
    planted = [*numbers, customer[2:], payment["id"][4:], "ZEPHYR", "Ingrid", "Vasko", "quimby"]
    planted += [*words, *map(anyascii, words), *contacts, "NL91ABNA", "4930123456", "NWBK"]
    return {"payment": payment, "fixtures": fixtures, "expected": expected}, planted
