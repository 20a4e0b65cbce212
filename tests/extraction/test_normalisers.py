import random
from datetime import date, datetime, timedelta
from decimal import ROUND_DOWN, Decimal, localcontext
from fractions import Fraction

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

from streamgrade.grading.extract.config import FieldConfig
from streamgrade.grading.extract.normalisers import Unreadable, normalise, normaliser_for

ANY = ("en_US", "en_IN", "de_DE", "fr_FR", "ja_JP")
LOCALES = """en_US en_GB en_IN en_AU en_CA en_ZA de_DE de_AT de_CH fr_FR fr_CH es_ES es_MX it_IT
    pt_BR pt_PT nl_NL sv_SE nb_NO da_DK fi_FI pl_PL cs_CZ hu_HU ro_RO ru_RU uk_UA tr_TR el_GR he_IL
    ar_EG hi_IN id_ID vi_VN ja_JP zh_CN ko_KR""".split()  # noqa: SIM905


def read(kind, value, locale="en_US", **settings):
    result = normalise(normaliser_for(FieldConfig(type=kind, **settings)), value, locale)
    return "unparseable" if isinstance(result, Unreadable) else result


@pytest.mark.parametrize(
    ("texts", "locales", "value"),
    [
        (["Rs. 18,000", "Rs.18,000/-"], ["en_IN"], "18000.00"),
        (["₹1,23,456.78"], ANY, "123456.78"),
        (["1.250,00", "1 250,00", "1'250.00", "1.250,- €", "EUR 1,250.00"], ANY, "1250.00"),
        (["12,50", 12.5, "12.5"], ANY, "12.50"),
        (["1.250"], ["de_DE"], "1250.00"),
        (["1.250"], ["en_US"], "1.25"),
        (["-$5.00", "(5.00)", "5.00-", "$-5", "($5.00)", "\u22125,00 €", -5], ANY, "-5.00"),
        ([".50", "$.50", "0,500"], ANY, "0.50"),
        (["Rs.50", "50,-", "50/-", "50.00 (incl. VAT)"], ANY, "50.00"),
        ([2.675, Decimal("2.675"), "2.6750"], ANY, "2.68"),
        (["10% of 200", "n/a", "18%", "5 - 10", "1,2,3", "12 50", "1½"], ANY, "unparseable"),
        (["1.5k", "2 million", "5 lakh", "100.00 CR", "Total - 5.00"], ANY, "unparseable"),
        (["CR 100", "100 credit", "minus 5", "<5.00>", "TEUR 5", "INV-0042"], ANY, "unparseable"),
        (["50p", "99 ct", "50 paise", "5.2L", "2 hundred"], ANY, "unparseable"),
        (["l00", "10O", "$1,2OO", "12.O", Fraction(1, 3)], ANY, "unparseable"),
        (["CHF-5.00", "Total: -5"], ANY, "-5.00"),
        (["5kr", "5 Lei", "IDR5", "5 Incl. VAT", "5 pcs"], ANY, "5.00"),
        ([True, [5], {"amount": 5}, float("inf"), 10**300, "9" * 300], ANY, "unparseable"),
    ],
)
def test_money_is_read_as_the_rules_say(texts, locales, value):
    readings = {(t, x): str(read("money", texts[t], x)) for t in range(len(texts)) for x in locales}
    assert readings == dict.fromkeys(readings, value)


@pytest.mark.parametrize(
    ("texts", "locales", "value"),
    [
        (["2026-04-03", "03 Apr 2026", "20260403", 20260403, "2026/4/3"], ANY, "2026-04-03"),
        (["April 3rd, 2026", "3-APR-26", "Fri, 03 Apr 2026 23:30:00 -0800"], ANY, "2026-04-03"),
        (["2026-04-03T23:59:00-08:00", "2026-04-03 00:10:00+05:30"], ANY, "2026-04-03"),
        ([date(2026, 4, 3), datetime.fromisoformat("2026-04-03T10:00")], ANY, "2026-04-03"),
        (["03/04/2026", "3.4.26", "03/04/2026 5:30 PM"], ["en_IN", "sv_SE"], "2026-04-03"),
        (["03/04/2026", "03042026"], ["en_US"], "2026-03-04"),
        (["12/28/2017", "28/12/2017", "28-12-17"], ANY, "2017-12-28"),
        (["3. März 2026"], ANY, "2026-03-03"),
        (["25032018"], ANY, "2018-03-25"),
        (["(06/12/2016)"], ["en_GB"], "2016-12-06"),
        (["31/12/99"], ANY, "2099-12-31"),
        (["April 2026", "12", "Monday", "3 April", "04/2026", "3 April 10:30"], ANY, "unparseable"),
        (["May 10-12", "May 10 to 12", "10 May & 11", "Q1 May 2026"], ANY, "unparseable"),
        (["May-10-12", "May 10, 12", "May 10 - 2012"], ANY, "2012-05-10"),
        (["2026-13-04", "31/02/2026", "10-12 April", "1/2/2026 - 3/2/2026"], ANY, "unparseable"),
    ],
)
def test_dates_are_read_as_the_rules_say(texts, locales, value):
    readings = {(text, x): str(read("date", text, x)) for text in texts for x in locales}
    assert readings == dict.fromkeys(readings, value)


@pytest.mark.parametrize("locale", LOCALES)
def test_amounts_that_babel_formats_are_read_back(locale):
    rng = random.Random(locale)
    for _ in range(60):
        amount = Decimal(rng.randrange(-(10 ** rng.randint(1, 11)), 10 ** rng.randint(1, 11))) / 100
        currency = rng.choice(["EUR", "USD", "INR", "CHF"])
        for text in (
            format_decimal(amount, locale=locale),
            format_decimal(amount, locale=locale, numbering_system="default"),
            format_currency(amount, currency, locale=locale),
            format_currency(amount, currency, locale=locale, format_type="accounting"),
        ):
            assert read("money", text, locale) == amount, text


@pytest.mark.parametrize("locale", LOCALES)
def test_dates_that_babel_formats_are_read_back(locale):
    rng = random.Random(locale)
    for _ in range(60):
        day = date(2000, 1, 1) + timedelta(rng.randrange(36_500))
        # Korea's short dates start with a two-digit year, and the rules put that last.
        for length in ["short"] * (locale != "ko_KR") + ["medium", "long", "full"]:
            text = format_date(day, length, locale)
            assert read("date", text, locale) == day, text


def test_text_loses_its_case_and_spacing_and_nothing_else():
    assert read("text", "  MU\u0308LLER\u00a0 Straße\n") == read("text", "müller strasse")
    assert read("text", 42.0) == read("text", "42")
    assert read("text", "INV-0042") != read("text", "INV-042")


def test_an_identifier_keeps_its_zeros_and_the_marks_between_its_digits():
    assert read("identifier", "inv 0042") == read("identifier", "INV-0042")
    assert read("identifier", "DE89 3704 0044") == read("identifier", "de8937040044")
    assert read("identifier", "INV-0042") != read("identifier", "INV-042")
    assert read("identifier", "1-23") != read("identifier", "12-3")
    assert read("identifier", "1.23457E+11") == "unparseable"


def test_a_number_is_exact_unless_it_has_places():
    assert read("number", "1.9035 kg") == Decimal("1.9035")
    assert read("number", "18 %") == read("number", "18l") == 18
    assert read("number", 1.9035, places=3) == read("money", "1,9035", places=3) == Decimal("1.904")
    assert read("number", "1.250", None) == "unparseable"


@pytest.mark.parametrize("kind", ["text", "identifier", "money", "number", "date", "label"])
def test_blank_is_no_value(kind):
    assert [read(kind, value) for value in (None, "", " \t", float("nan"))] == [None] * 4


@pytest.mark.parametrize("kind", ["text", "money", "label"])
def test_a_spreadsheets_error_is_no_reading(kind):
    assert [read(kind, value) for value in ("#DIV/0!", "#N/A", "#####")] == ["unparseable"] * 3


def test_the_threads_decimal_context_changes_no_rounding():
    with localcontext(prec=3, rounding=ROUND_DOWN):
        assert str(read("money", "12345.675")) == "12345.68"
