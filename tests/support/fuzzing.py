"""Seeded mutations of good input. STREAMGRADE_FUZZ=N runs N times as many, from other seeds."""

import json
import os
import random
import resource
import signal
import traceback

from streamgrade.errors import StreamgradeError

SCALE = int(os.environ.get("STREAMGRADE_FUZZ", "1"))
_CPU_SECONDS = 5
# A first input may load a library.
_GROWTH_KIB = 250 * 1024

TEXTS = [
    *(
        "",
        " ",
        "\n",
        "\0",
        "\x1f",
        "\x7f",
        "\x85",
        "\ufeff",
        "\u200f",
        "\u2028",
        "\ufdd3",
        "\uffff",
    ),
    *(
        "\ud83d",
        "\udc80",
        "\U0001f4b6",
        "İ",
        "ß",
        "ŉ",
        "ǅ",
        "e\u0301",
        "\ufdfa",
        "株式会社",
        "שלום",
    ),
    *("٣", "\uff11", "²", "½", "0", "007", "-", "-0", "1e999", "NaN", "9" * 30, "9" * 5000, "null"),
    *(
        '"',
        "'",
        "\\",
        "\\ud83d",
        "{",
        "[",
        "{}",
        "[[]]",
        "%s",
        "{0}",
        "(",
        ")",
        "*",
        ".",
        "..",
        ":",
    ),
    *("a.b", "a[]", "[].", "a:b", "@", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *("x" * 513, "a " * 300, '{"a":NaN}', "[" * 3000 + "]" * 3000),
]
NUMBERS = [0, -1, 1, 2, 0.5, 100.0, -0.0, 1e-320, 1e308, 2**31, 2**63, -(2**63) - 1, 10**400]
_BYTES = [
    *(b"\0", b"\xff", b"\x80", b"\x01", b"\r", b"\n", b"\t", b",", b";", b'"', b"\\", b"[", b"}"),
    *(
        b"\xff" * 9 + b"\x01",
        b"\xfe\xff\xff\xff\x0f",
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\xed\xa0\x80",
    ),
    *(b"-", b"e9", b"9" * 12, b"\\ud83d", b"[" * 2000, b"&a ", b"*a", b"!!set ", b"? ", b"<<: "),
]


class Hang(BaseException):
    """No `except Exception` in the product can swallow it."""


def fuzz(rounds, make, check):
    """Call `check(make(rng))`. It may refuse with a StreamgradeError, but must not always do so."""

    def interrupt(*_):
        raise Hang

    failures, taken = {}, 0
    handler = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for number in range(rounds * SCALE):
            given, peak = make(random.Random(f"{SCALE}-{number}")), _peak_kib()
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
                refusal = _refusal(check, given)
                taken += refusal is None
                assert refusal is None or 10 < len(refusal) < 2000, "a refusal that nobody can read"
                assert "MemoryError" not in (refusal or "")
                assert _peak_kib() - peak < _GROWTH_KIB, "a jump in memory"
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                own = [f for f in frames if "site-packages" not in f.filename][-2:]
                place = f"{type(error).__name__} at {[f'{f.name}:{f.lineno}' for f in own]}"
                failures.setdefault(place, f"{error!a:.200} in round {number}: {given!a:.400}")
    finally:
        signal.signal(signal.SIGVTALRM, handler)
    if failures:
        raise AssertionError("\n".join(f"{place}: {how}" for place, how in failures.items()))
    assert taken, "every input was refused, so little was tried"


def _refusal(check, given):
    try:
        check(given)
    except StreamgradeError as error:
        return str(error)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def _peak_kib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def damaged(rng, good):
    data = bytearray(good)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 4])):
        at, size = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 2, 8, len(data)])
        other = rng.randrange(len(data) + 1)
        choices = [b"", rng.randbytes(min(size, 8)), rng.choice(_BYTES), data[other : other + 30]]
        data[at : at + size] = rng.choice(choices)
    return bytes(data)


def garbled(rng, text):
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(TEXTS), chr(rng.randrange(32, 127)), text[: at // 2]])
        text = text[:at] + piece + text[at + rng.choice([0, 1, 3]) :]
    return text


def odd_value(rng):
    value = rng.choice(rng.choice([TEXTS, NUMBERS, [None, True, [], {}, float("nan")]]))
    return rng.choice([*[value] * 4, [value], {rng.choice(TEXTS): value}])


def mutated(rng, good):
    """Return JSON-like data with a few values replaced, garbled, removed, moved or renamed."""
    root = [json.loads(json.dumps(good))]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places = list(_places(root))
        (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
        move = rng.randrange(6)
        if move == 0 and holder is not root:
            del holder[key]
        elif move == 1 and type(holder) is dict:
            holder[rng.choice(TEXTS)] = holder[key]
        elif move == 2:
            holder[key] = json.loads(json.dumps(other[other_key]))
        elif move == 3 and type(holder[key]) is str:
            holder[key] = garbled(rng, holder[key])
        else:
            holder[key] = json.loads(json.dumps(odd_value(rng)))
    return root[0]


def _places(holder):
    for key in holder if type(holder) is dict else range(len(holder)):
        yield holder, key
        if type(holder[key]) in (dict, list):
            yield from _places(holder[key])
