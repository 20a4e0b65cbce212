"""Stand-ins for one case's names, a word at a time.

A word gets a made-up one of its length. A misspelt, shortened or transliterated form of it gets
that one, changed in the same way.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count, cycle, groupby, pairwise

from anyascii import anyascii
from rapidfuzz import process
from rapidfuzz.distance import OSA, Levenshtein

from streamgrade.grading.extract.locales import is_currency_code
from streamgrade.review.curation.key import Key
from streamgrade.review.curation.vocabulary import COMMON_WORDS, LEGAL_FORMS

_CONSONANTS, _VOWELS = "bdfgklmnprstvz", "aeiou"
_ACCENTS = "\u0308\u0301\u0300\u0302"
_LEAST_PREFIX, _LEAST_NEAR, _LETTERS_PER_SLIP = 3, 4, 4
_LONGEST_WORD = 40
_AFTER_TITLE = re.compile(
    r"\b(?:mr|mrs|ms|miss|dr|herrn?|frau|mme|shri|smt|attn|[bc]/o|fbo|abwa|name)\b[.:/+]? ?"
    r"((?:[^\W\d_]+\.? ?){1,2})",
    re.IGNORECASE,
)
_BEFORE_SENTENCE = re.compile(r'^$|[.:!?"]\s*$')


def pieces_of(text: str) -> list[str]:
    """Cut a text into words, at the odd places, and what lies around them."""
    pieces = [""]
    for is_word, chars in groupby(text, _is_in_word):
        if is_word:
            pieces += ["".join(chars), ""]
        else:
            pieces[-1] = "".join(chars)
    return pieces


def words_in(text: str) -> list[str]:
    return pieces_of(text)[1::2]


def _is_in_word(char: str) -> bool:
    return char.isalpha() or unicodedata.category(char) in ("Mn", "Mc", "Cf")


def folded(word: str) -> str:
    return "".join(filter(str.isalpha, anyascii(word.casefold()).lower()))


def is_common(word: str) -> bool:
    return len(plain := folded(word)) < 2 or plain in COMMON_WORDS


def possible_names(text: str, keeps_wording: bool) -> Iterator[str]:
    """Yield the uncommon words that follow a title, or that have a capital.

    Nothing tells a person or a street from any other such word, so all of them go.
    `keeps_wording` spares the words in capitals, and those that open a sentence.
    """
    for name in _AFTER_TITLE.findall(text):
        yield from (word for word in words_in(name) if not is_common(word))
    pieces = pieces_of(text)
    for before, word in zip(pieces[::2], pieces[1::2], strict=False):
        is_code = word.isupper() and (len(word) <= 2 or is_currency_code(word))
        is_wording = keeps_wording and (word.isupper() or _BEFORE_SENTENCE.search(before))
        if word[0].isupper() and not (is_code or is_wording or is_common(word)):
            yield word


class Words:
    def __init__(self, key: Key, seen: Iterable[str], hides_all: bool) -> None:
        """No stand-in is one of the words `seen`. `hides_all` leaves only the common words."""
        self._key, self._hides_all = key, hides_all
        self._avoided = {word for word in map(folded, seen) if len(word) > 1} | COMMON_WORDS
        self._taken: set[str] = set()
        # By folded spelling: the words as first learned, and all their forms.
        self._roots: dict[str, str] = {}
        self._forms: dict[str, str] = {}
        self._accented: dict[str, str] = {}
        self._prefixes: dict[str, str] = {}
        self._pairs: set[tuple[str, str]] = set()
        self._fragments: set[str] = set()
        self._named: set[str] = set()
        self.kept: set[str] = set()

    def learn(self, name: str, may_hold_text: bool = False) -> None:
        """Banks let a payer's name run on into text, whose common words are no part of it."""
        words = words_in(name)
        self._pairs.update(pairwise(map(folded, words)))
        own = [word for word in words if folded(word) and folded(word) not in LEGAL_FORMS]
        if may_hold_text and not all(map(is_common, own)):
            own = [word for word in own if folded(word) not in COMMON_WORDS]
        # The longest first, so that an initial or a short form follows its word.
        for word in sorted(own, key=len, reverse=True):
            self._form(folded(word), is_name=True)
            self._named.add(folded(word))
            self._fragments.update(_fragments(word))
        initials = "".join(folded(word)[0] for word in own)
        if len(initials) > 1 and initials not in self._forms and initials not in COMMON_WORDS:
            self._keep(initials, "".join(self._forms[folded(word)][0] for word in own))

    def hide(self, word: str) -> None:
        self._form(folded(word), is_name=True)

    def holds_name(self, text: str) -> bool:
        return any(folded(word) in self._named and not is_common(word) for word in words_in(text))

    def rewrite(self, text: str, is_name: bool = False, is_id: bool = False) -> str:
        pieces = pieces_of(text)
        words = pieces[1::2]
        plain = ["", *map(folded, words), ""]
        forms = [self._in_context(word, plain[n : n + 3], is_name) for n, word in enumerate(words)]
        for n in range(0 if is_name or is_id else len(words) - 1):
            first, second = plain[n + 1 : n + 3]
            whole = self._roots.get(first + second) if len(pieces[2 * n + 2]) == 1 else None
            if whole and first and second and not (is_common(first) and is_common(second)):
                forms[n : n + 2] = whole[: len(first)], whole[len(first) :]
            elif bool(forms[n]) != bool(forms[n + 1]) and pieces[2 * n + 2] == " ":
                # A transliteration can be far from its name, so its company gives it away.
                other = n + 1 if forms[n] else n
                if words[other][0].isupper() and not _is_latin(words[other]):
                    forms[other] = self._form(plain[other + 1], is_name=True)
        for places in _spaced_out(words):
            form = self._form("".join(plain[n + 1] for n in places), self._hides_all)
            for n, letter in zip(places, cycle(form), strict=False):
                forms[n] = letter
        for n, (word, form) in enumerate(zip(words, forms, strict=True)):
            if form:
                pieces[2 * n + 1] = self._written_like(word, form)
            elif not (is_id or is_common(word)):
                self.kept.add(word)
        return "".join(pieces)

    def _in_context(self, word: str, neighbourhood: list[str], is_name: bool) -> str:
        before, plain, after = neighbourhood
        if not plain or plain in LEGAL_FORMS:
            return ""
        if is_common(plain):
            is_in_name = is_name or not self._pairs.isdisjoint([(before, plain), (plain, after)])
            return self._forms.get(plain, "") if is_in_name else ""
        is_secret = self._hides_all or not self._fragments.isdisjoint(_fragments(word))
        return self._form(plain, is_secret)

    def _form(self, plain: str, is_name: bool) -> str:
        """Return the stand-in, or "" for a word that neither is a name nor resembles one."""
        if plain in self._forms:
            return self._forms[plain]
        if form := self._like_a_root(plain, is_name):
            return self._keep(plain, form)
        if not is_name:
            return ""
        self._roots[plain] = form = self._keep(plain, self._made_up(plain, len(plain), 0))
        if plain not in COMMON_WORDS:
            for size in range(1, min(len(plain), _LONGEST_WORD)):
                self._prefixes.setdefault(plain[:size], form[:size])
        return form

    def _keep(self, plain: str, form: str) -> str:
        """Different words get different stand-ins, so names that differed still do."""
        attempts = count(1)
        while form in self._taken or form in self._avoided or form == plain:
            attempt = next(attempts)
            form = self._made_up(plain, len(plain) + attempt // 20, attempt)
        self._forms[plain] = form
        self._taken.add(form)
        return form

    def _like_a_root(self, plain: str, is_name: bool) -> str:
        if plain in self._prefixes and (is_name or len(plain) >= _LEAST_PREFIX):
            return self._prefixes[plain]
        if len(plain) < _LEAST_NEAR:
            return ""
        slips = (len(plain) + 1) // _LETTERS_PER_SLIP
        near = process.extractOne(
            plain, self._roots.keys(), scorer=OSA.distance, score_cutoff=slips
        )
        if near and near[0] not in COMMON_WORDS:
            return self._edited(near[0], plain)
        if glued := self._unglued(plain):
            return glued
        if set(plain[1:]).isdisjoint(_VOWELS):
            for root in self._roots:
                if root[0] == plain[0] and Levenshtein.distance(root, plain) == len(root) - len(
                    plain
                ):
                    return self._edited(root, plain)
        return ""

    def _unglued(self, plain: str) -> str:
        """Rewrite a word that holds a name, such as REFHALDENJOINERY."""
        parts, rest, start, holds_name = [], "", 0, False
        while start < len(plain):
            sizes = range(min(_LONGEST_WORD, len(plain) - start), _LEAST_NEAR - 1, -1)
            candidates = (plain[start : start + size] for size in sizes)
            root = next((c for c in candidates if c in self._forms and c not in COMMON_WORDS), "")
            if root:
                parts += [self._remainder(rest), self._forms[root]]
            holds_name, rest = holds_name or bool(root), "" if root else rest + plain[start]
            start += len(root) or 1
        return "".join([*parts, self._remainder(rest)]) if holds_name else ""

    def _remainder(self, rest: str) -> str:
        if is_common(rest):
            return rest
        known = self._forms.get(rest) or self._prefixes.get(rest)
        return known or self._made_up(rest, len(rest), 0)

    def _edited(self, root: str, variant: str) -> str:
        """Make the slips in the root's stand-in that lead from the root to the variant."""
        form = self._roots[root]
        if len(form) != len(root):
            return self._made_up(variant, len(variant), 0)
        for n in range(len(root) - 1):
            if _swapped(root, n) == variant:
                return _swapped(form, n)
        letters = list(form)
        for edit in [*Levenshtein.editops(root, variant)][::-1]:
            at = edit.src_pos
            others = [c for c in _CONSONANTS + _VOWELS if c != form[min(at, len(form) - 1)]]
            new = others[self._key.below(len(others), "slip", variant, edit.dest_pos)]
            end = at + (edit.tag != "insert")
            letters[at:end] = "" if edit.tag == "delete" else new
        return "".join(letters)

    def _made_up(self, plain: str, length: int, attempt: int) -> str:
        drawn = self._key.draw("word", plain, attempt)
        alphabets = (_CONSONANTS, _VOWELS)
        return "".join(
            alphabets[n % 2][drawn[n % len(drawn)] % len(alphabets[n % 2])] for n in range(length)
        )

    def _written_like(self, word: str, form: str) -> str:
        """Keep the capitals. A word that isn't plain ASCII gets an accent, so it still differs."""
        spelling = word.casefold()
        if not spelling.isascii():
            if spelling not in self._accented:
                self._accented[spelling] = next(
                    accented for accented in _with_accents(form) if accented not in self._taken
                )
                self._taken.add(self._accented[spelling])
            form = self._accented[spelling]
        if word.isupper() or word.islower():
            return form.upper() if word.isupper() else form
        capitals = {n for n, char in enumerate(word) if char.isupper()} or {0}
        return "".join(char.upper() if n in capitals else char for n, char in enumerate(form))


def _spaced_out(words: list[str]) -> Iterator[range]:
    """Yield the places of each row of single letters, such as H A L D E N."""
    for is_letter, row in groupby(range(len(words)), lambda n: len(words[n]) == 1):
        if is_letter and len(places := [*row]) >= _LEAST_NEAR:
            yield range(places[0], places[-1] + 1)


def _swapped(word: str, n: int) -> str:
    return word[:n] + word[n + 1] + word[n] + word[n + 2 :]


def _with_accents(form: str) -> Iterator[str]:
    while True:
        for n in (n for n, char in enumerate(form) if char in _VOWELS):
            for accent in _ACCENTS:
                yield unicodedata.normalize("NFC", form[: n + 1] + accent + form[n + 1 :])
        form += "a"


def _is_latin(word: str) -> bool:
    return all("LATIN" in unicodedata.name(char, "") for char in word if char.isalpha())


def _fragments(word: str) -> set[str]:
    """In scripts without capitals, many of which have no spaces either, any piece may be a name."""
    if word.upper() != word.lower():
        return set()
    size = 2 if unicodedata.east_asian_width(word[0]) in "WH" else 3
    return {word[n : n + size] for n in range(len(word) - size + 1)} or {word}
