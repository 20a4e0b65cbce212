"""Dropping bank details, e-mail and web addresses, postcodes and phone numbers."""

import re
from collections.abc import Collection, Iterator

import phonenumbers
from anyascii import anyascii
from stdnum import bic, iban, luhn, numdb

from streamgrade.review.curation.mentions import DIGITS, Identifiers, Mention
from streamgrade.review.curation.words import is_common

# Unicode's noncharacters hold a dropped value's place, where no later step takes it for a word.
_BANK, _EMAIL, _MASK, _ADDRESS = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd4"
_MARKERS = str.maketrans({_BANK: "[bank details]", _EMAIL: "[e-mail]", _ADDRESS: "[address]"})

_DROPPED_KEY = re.compile(
    r"iban|bban|swift|routing|sortcode|e?mail|phone|telefon|mobile|whatsapp|account|konto|bank"
    r"|mandate|address|street|postcode|postal|birth|website|passport|branch|clabe"
    r"|\b(?:bic|blz|bsb|aba|ifsc|acct?|agt|card|pan|tel|fax|cell|zip|city|url|ssn|upi|vpa|dob|adr"
    r"|addr|ip|lat|latitude|lon|lng|longitude|gstin|aadhaar)\b"
    r"|(?:vat|tax|national)(?:id|no|number)"
)
_KEPT_KEY = re.compile(r"(?:minor|ref|reference|text|fee)$")
_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_DOT = r"(?:\.| ?[(\[]dot[)\]] ?| dot )"
# A UPI address has no dot. "10 @ 12.50" and "paid at Halden.Thanks" are no addresses.
_EMAIL_ADDRESS = re.compile(
    rf"([\w.%+'-]{{1,64}})(?:(?: ?@ ?| ?[(\[]at[)\]] ?)(?:[\w-]{{1,63}}{_DOT}){{1,8}}[^\W\d_]{{2,}}"
    rf"| at (?:[\w-]{{1,63}}{_DOT}){{1,8}}(?:com|org|net|de|uk|fr|nl)\b|@[^\W\d_]\w*)",
    re.IGNORECASE,
)
_WEB_ADDRESS_OR_POSTCODE = re.compile(
    r"\b(?i:https?://|www\.)[^\s<>\"']*[^\s<>\"'.,;)]|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b"
)
_BIRTHDAY = re.compile(r"\b(?:dob|born|birth|geb|geboren)\W{1,3}(\d[\d./-]{4,8}\d)", re.IGNORECASE)
_IBAN_START = re.compile(r"(?=([A-Za-z]{2} ?\d\d(?:[\s.-]{0,2}[A-Za-z\d]){10,30}))")
# A statement's field numbers run into its values, as in ?31DE89. ZZZ is in a SEPA creditor's id.
_MISTYPED_IBAN = re.compile(
    r"(?<![A-Z])([A-Z]{2})\d\d ?(?:[A-Z]{3,4} ?)?\d(?:[ -]?\d){8,29}", re.IGNORECASE
)
_BIC = re.compile(
    r"(?<![^\W\d])((?i:bic|swift)(?i:[ -]?code)?\W{0,3})?([A-Za-z]{6}\w\w(?:\w{3})?)\b"
)
_GROUPS = r"\(?\d(?:[ ./()-]{0,2}\d){5,24}"
_LABELLED = re.compile(
    r"\b(?:acc(?:oun)?t|acc|a/c|konto|kontonummer|kto|blz|sort(?: ?code)?|s/c|routing|aba|bsb"
    r"|iban|rib|clabe|compte|cuenta|card|tel|telefon|telephone|phone|ph|mob|mobile|cell|fax|call"
    r"|whatsapp)"
    rf"\W{{0,3}}(?:(?:no|nr|number|us|me|on|at)\W{{1,3}}){{0,2}}({_GROUPS})",
    re.IGNORECASE,
)
_BY_SHAPE = re.compile(
    # A country code, or a row of pairs.
    rf"\+\d[ .-]?{_GROUPS}|\b\d\d([ .-])\d\d(?:\1\d\d){{2,}}\b"
    # A British sort code: with its account, or where it can't be a date.
    r"|\b\d\d([ -]?)\d\d\2\d\d[ ,/]+\d{8}\b|\b\d\d-(?:3[2-9]|[4-9]\d|00)-\d\d\b"
    # An Indian branch, or the end of an account or card.
    r"|\b[A-Z]{4}0\d{6}\b|[Xx*]{4,20}[ -]?\d{3,6}\b|(?:(?<=ending )|(?<=ending in ))\d{4}\b"
)
_CARD = re.compile(r"(?<!\d)[2-6]\d{3}(?:[ -]?\d){9,12}(?!\d)")
_AFTER_INVOICE_WORD = re.compile(r"(?:inv\w*|rechnung|fa[ck]tur\w|order|ref|po)\W{0,3}$", re.I)
# Numbers with a country code are found anywhere. These are for those without one.
_REGIONS = ("US", "GB", "DE", "FR", "NL", "CH", "SE", "IN", "AU", "JP")
_LEAST_PHONE_DIGITS, _LEAST_VALUE_CHARS, _LONGEST_VALUE = 9, 6, 40

Span = tuple[int, int]


def words_of_key(key: str) -> str:
    return " ".join(_KEY_WORD.findall(anyascii(key))).lower()


def is_dropped_key(key: str) -> bool:
    words = words_of_key(key)
    forms = (words, words.replace(" ", ""))
    return any(map(_DROPPED_KEY.search, forms)) and not _KEPT_KEY.search(words)


def with_markers(text: str) -> str:
    return text.translate(_MARKERS)


class Contacts:
    def __init__(self, known: Identifiers, ids: Collection[str], dropped: Collection[str]) -> None:
        """`dropped` are the values of dropped keys, which may be repeated in a text."""
        self._known = known
        self._ids = {_compact(name) for name in ids}
        values = {_compact(value) for value in dropped if DIGITS.search(value) or value.isupper()}
        spelled = [
            r"[\W_]{0,2}".join(value)
            for value in sorted(values - self._ids, key=lambda value: (-len(value), value))
            if _LEAST_VALUE_CHARS <= len(value) <= _LONGEST_VALUE
        ]
        self._repeated = re.compile("|".join(spelled) or "(?!)", re.IGNORECASE)

    def dropped_from(self, text: str) -> str:
        """A value with letters becomes a marker, and one of digits alone becomes zeros."""
        text = re.sub("[\ufdd0-\ufdef]", "\ufffd", text)
        text = _EMAIL_ADDRESS.sub(self._without_email, text)
        text = _WEB_ADDRESS_OR_POSTCODE.sub(self._without_address, text)
        for find in (self._ibans, self._repeats, self._bics, self._numbers):
            text = _blanked(text, sorted(find(text)))
        return text

    def _without_email(self, found: re.Match[str]) -> str:
        """Banks join their fields with hyphens, so a reference may lead into the address."""
        name = found[1]
        ends = ((mention.places[-1] or 0) + 1 for mention in self._references(name))
        return name[: max((n + 1 for n in ends if name[n : n + 1] == "-"), default=0)] + _EMAIL

    def _without_address(self, found: re.Match[str]) -> str:
        """A link to an invoice still cites it."""
        if _compact(found[0]) in self._ids:
            return found[0]
        return " ".join([_ADDRESS, *(mention.number for mention in self._references(found[0]))])

    def _references(self, text: str) -> list[Mention]:
        return [*filter(self._is_reference, self._known.mentions(text, True))]

    def _ibans(self, text: str) -> Iterator[Span]:
        for found in _IBAN_START.finditer(text):
            places = [n for n in range(*found.span(1)) if text[n].isalnum()]
            compact = anyascii("".join(text[n] for n in places)).upper()
            size = _iban_length(compact[:2])
            if 0 < size <= len(compact) and compact[:size] not in self._ids:
                end = places[size - 1] + 1
                is_whole = not (text[: found.start()][-1:] + text[end : end + 1]).strip(" .,;:()")
                is_shaped = is_whole and sum(map(str.isdigit, compact[:size])) >= size - 6
                if iban.is_valid(compact[:size]) or (is_shaped and self._is_foreign(found[1][:9])):
                    yield found.start(), end

    def _is_foreign(self, text: str) -> bool:
        """Whether a text cites none of the case's numbers, as "NO 2201 2207 ..." does."""
        return not self._references(text[2:])

    def _is_reference(self, mention: Mention) -> bool:
        is_known = mention.number in self._known.numbers
        return len(mention.places) > 2 and (
            is_known or (len(mention.places) > 5 and _is_slip(mention))
        )

    def _repeats(self, text: str) -> Iterator[Span]:
        return (found.span() for found in self._repeated.finditer(text))

    def _bics(self, text: str) -> Iterator[Span]:
        for found in _BIC.finditer(text):
            label, code = found.groups()
            # Many ordinary words, such as DELIVERY, are valid codes.
            around = text[max(0, found.start() - 3) : found.end() + 3]
            is_likely = code.isupper() and (_BANK in around or re.search(r"\d|XXX|FF$", code))
            is_own = _compact(code) in self._ids or (code.isalpha() and is_common(code))
            if (label or is_likely) and not is_own and bic.is_valid(code):
                yield found.span(2)

    def _numbers(self, text: str) -> Iterator[Span]:
        if not (digits := len(text) - len(DIGITS.sub("", text))):
            return
        masked = self._masked(text)
        yield from (found.span(1) for found in _BIRTHDAY.finditer(text))
        yield from (f.span() for f in _MISTYPED_IBAN.finditer(masked) if _iban_length(f[1].upper()))
        yield from (found.span(1) for found in _LABELLED.finditer(masked))
        yield from (found.span() for found in _BY_SHAPE.finditer(masked))
        if digits < _LEAST_PHONE_DIGITS:
            return
        cards = [f.span() for f in _CARD.finditer(masked) if luhn.is_valid(_compact(f[0]))]
        phones = [
            (found.start, found.end)
            for region in _REGIONS
            for found in phonenumbers.PhoneNumberMatcher(masked, region)
            if len(_compact(found.raw_string)) >= _LEAST_PHONE_DIGITS
        ]
        for start, end in (*cards, *phones):
            if not _AFTER_INVOICE_WORD.search(text[max(0, start - 12) : start]):
                yield start, end

    def _masked(self, text: str) -> str:
        """Hide the references, dates and amounts: a row of those can look like any number."""
        places: set[int | None] = set()
        for mention in self._references(text):
            places.update(mention.places)
        for figure in self._known.figures(text):
            places.update(range(*figure.span()))
        return "".join(_MASK if n in places else char for n, char in enumerate(text))


def _is_slip(mention: Mention) -> bool:
    return any(abs(len(other) - len(mention.number)) < 2 for other in mention.relatives)


def _compact(text: str) -> str:
    return "".join(filter(str.isalnum, anyascii(text))).upper()


def _iban_length(country: str) -> int:
    """Return 0 for a country that has no IBANs."""
    structure = numdb.get("iban").info(country)[0][1].get("bban", "")
    return sum(map(int, DIGITS.findall(structure)), 4) if structure else 0


def _blanked(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in spans:
        if end > done:
            value = text[max(start, done) : end]
            blank = _BANK if any(map(str.isalpha, value)) else re.sub(r"\d", "0", value)
            pieces += [text[done:start], blank]
            done = end
    return "".join([*pieces, text[done:]])
