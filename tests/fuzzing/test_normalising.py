"""Whatever an agent writes or a payment holds, it is read rightly or not at all."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from streamgrade.events import jsontext
from streamgrade.events.problems import BadEventError
from streamgrade.grading.extract.config import FieldConfig
from streamgrade.grading.extract.normalisers import Unreadable, normalise, normaliser_for
from streamgrade.grading.match.answer import read_final
from streamgrade.grading.match.rules import ESCALATED, MATCHED
from streamgrade.harness.case_sets.checking import faults_in
from streamgrade.harness.case_sets.reading import Case, SetSettings
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.pseudonyms import pseudonymised
from streamgrade.review.curation.synthetic import synthesised
from support.fuzzing import fuzz, garbled, mutated, odd_value
from support.payments import messy_case
from support.records import escalation, match

LOCALES = ["en_US", "en_IN", "en_GB", "de_DE", "de_CH", "fr_FR", "es_ES", "pt_BR", "pl_PL", "ja_JP"]


def read(kind, value, locale):
    return normalise(normaliser_for(FieldConfig(type=kind)), value, locale)


def written_amount(rng):
    amount, locale = (
        Decimal(rng.randrange(-(10**9), 10**9) // 10 ** rng.randrange(9)) / 100,
        rng.choice(LOCALES),
    )
    return (
        amount,
        format_currency(amount, rng.choice(["EUR", "USD", "INR", "CHF"]), locale=locale),
        locale,
    )


def written_date(rng):
    day, locale = date(2000, 1, 1) + timedelta(rng.randrange(20_000)), rng.choice(LOCALES)
    return day, format_date(day, rng.choice(["short", "medium", "long", "full"]), locale), locale


@pytest.mark.parametrize(("kind", "make"), [("money", written_amount), ("date", written_date)])
def test_value_as_its_locale_writes_it_is_read_back(kind, make):
    def check(given):
        value, text, locale = given
        assert read(kind, text, locale) == value

    fuzz(500, make, check)


@pytest.mark.parametrize("kind", ["money", "number", "date", "text", "label", "identifier"])
def test_normal_form_of_anything_is_its_own_normal_form(kind):
    def make(rng):
        _, text, locale = rng.choice([written_amount, written_date])(rng)
        value = rng.choice([odd_value(rng), garbled(rng, text), garbled(rng, text)])
        return jsontext.parse(json.dumps(value)), locale

    def check(given):
        form = read(kind, *given)
        if form is not None and not isinstance(form, Unreadable):
            assert read(kind, form, "en_US") == form

    fuzz(250, make, check)


def test_output_is_an_answer_only_if_it_fits_the_schema():
    def is_whole(number):
        return type(number) is int or (type(number) is float and number % 1 == 0)

    def action_of(final):
        match final:
            case {"action": "escalate", "explanation": str(), "reasonTags": [*tags]}:
                return all(type(tag) is str for tag in tags) and ESCALATED
            case {"action": "match", "explanation": str(), "allocations": [_, *_] as items}:
                sure = final.get("confidence")
                is_valid = type(sure) in (int, float) and 0 <= sure <= 1
                for item in items:
                    is_valid &= type(item) is dict and type(item.get("invoiceId")) is str
                    is_valid &= is_valid and is_whole(item.get("amountMinor"))
                return is_valid and MATCHED
        return False

    def check(final):
        texts = [json.dumps(final)]
        texts += [json.dumps(texts[0])] * ("NaN" not in texts[0])
        for answer in map(read_final, texts):
            assert (not answer.fault and answer.action) is action_of(final)

    fuzz(1000, lambda rng: mutated(rng, rng.choice([match(), escalation()])), check)


def test_any_runnable_case_is_rewritten_and_stays_runnable():
    key, settings = Key(b"k" * 32), SetSettings.parse({"setVersion": "v"})

    def faults(case):
        return [*faults_in(Case("c", "any", case, ""), settings)]

    def make(rng):
        case, _ = messy_case(rng)
        part = rng.choice(["payment", "payment", "fixtures"])
        case[part] = mutated(rng, case[part])
        return jsontext.parse(json.dumps(case))

    def check(case):
        if faults(case):
            raise BadEventError("curate leaves such a case out")
        for rewritten in (pseudonymised(case, key), synthesised(case, key, 0)):
            assert not faults(jsontext.parse(jsontext.dump(rewritten.case)))

    fuzz(50, make, check)
