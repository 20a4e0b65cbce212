"""The extract task: the Python call beside stickler-eval, and whole commands on tables."""

import csv
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import streamgrade
from benchmarks.harness import Settings, show, show_timing, timed

Document = dict[str, Any]
Pair = tuple[Document, Document]
Pairs = list[Pair]

_FIELDS = {
    "vendor": "text",
    "number": "identifier",
    "day": "date",
    "total": "money",
    "tax": "money",
    "route": "label",
}
_ITEM_FIELDS = {"lines[].item": "text", "lines[].amount": "money"}
_COMPARED_DOCUMENTS = 2000
_ITEMS = 5
_ROUNDS = 3


def run(settings: Settings) -> None:
    rng = random.Random(settings.seed)
    config, german = settings.folder / "extract.json", settings.folder / "german.json"
    for path, locale in ((config, "en_US"), (german, "de_DE")):
        path.write_text(json.dumps({"task": "extract", "locale": locale, "fields": _FIELDS}))
    for size in settings.sizes:
        gold, predicted = settings.folder / "gold.csv", settings.folder / "pred.csv"
        _write_tables(gold, predicted, _pairs(rng, size, 0))
        tables = ("--config", config, "--gold", gold, "--pred", predicted)
        store = ("--store", settings.folder / f"extract-{size}")
        for what, arguments in (
            ("grade --gold --pred", ("grade", *tables)),
            ("ingest --gold --pred", ("ingest", *tables, *store)),
            ("consume --once", ("consume", "--once", *store)),
            ("report", ("report", *store)),
            ("replay --config", ("replay", "--config", german, *store)),
        ):
            show_timing(f"extract: {what}", size, timed(*arguments), size, "documents")
    _compare("6 fields", _FIELDS, lambda: list(_pairs(rng, _COMPARED_DOCUMENTS, 0)))
    _compare(
        f"6 fields, {_ITEMS} items",
        _FIELDS | _ITEM_FIELDS,
        lambda: list(_pairs(rng, _COMPARED_DOCUMENTS // 4, _ITEMS)),
    )


def _write_tables(gold: Path, predicted: Path, pairs: Iterator[Pair]) -> None:
    with gold.open("w", newline="") as left, predicted.open("w", newline="") as right:
        writers = [csv.DictWriter(file, ["id", *_FIELDS]) for file in (left, right)]
        for writer in writers:
            writer.writeheader()
        for pair in pairs:
            for writer, row in zip(writers, pair, strict=True):
                writer.writerow(row)


def _pairs(rng: random.Random, count: int, items: int) -> Iterator[Pair]:
    """Make invoices whose values, the label aside, rarely repeat.

    The prediction writes each value in another way than gold, and gets one in ten wrong.
    """

    def name() -> str:
        return " ".join("".join(rng.choices("abcdefghiklmnoprstu", k=7)) for _ in range(2))

    def money() -> tuple[str, str]:
        amount = rng.randrange(10**8) / 100
        return f"{amount:.2f}", f"${amount + (rng.random() < 0.1):,.2f}"

    def text() -> tuple[str, str]:
        right = name()
        return right.title(), (name() if rng.random() < 0.1 else right).upper()

    for index in range(count):
        day, number = date(2000, 1, 1) + timedelta(rng.randrange(36_000)), rng.randrange(10**8)
        read_day = day + timedelta(rng.random() < 0.1)
        route = rng.choice(["approve", "hold", "reject"])
        sides: dict[str, tuple[Any, Any]] = {
            "id": (f"doc-{index}",) * 2,
            "vendor": text(),
            "number": (f"INV-{number}", f"inv {number + (rng.random() < 0.1)}"),
            "day": (day.isoformat(), read_day.strftime(rng.choice(["%m/%d/%Y", "%d %b %Y"]))),
            "total": money(),
            "tax": money() if rng.random() < 0.8 else (None, None),
            "route": (route, "HOLD" if rng.random() < 0.1 else route.upper()),
        }
        if items:
            lines = [(text(), money()) for _ in range(items)]
            gold, read = ([{"item": t[s], "amount": m[s]} for t, m in lines] for s in (0, 1))
            sides["lines"] = gold, rng.sample(read, items)
        yield {k: v[0] for k, v in sides.items()}, {k: v[1] for k, v in sides.items()}


def _compare(shape: str, fields: dict[str, str], fresh_pairs: Callable[[], Pairs]) -> None:
    """Time both on the same documents, in turns, by CPU time and with their imports done."""

    def ours(pairs: Pairs) -> int:
        report = streamgrade.score_fields(pairs, {"locale": "en_US", "fields": fields})
        return int(report["fields"]["total"]["outcomes"]["correct"])

    scorers = {"score_fields": ours}
    try:
        peer = f"stickler-eval {version('stickler-eval')}"
        scorers[peer] = _stickler(with_items=len(fields) > len(_FIELDS))
    except PackageNotFoundError:
        peer = ""
    rates: dict[str, list[float]] = {name: [] for name in scorers}
    correct = dict.fromkeys(scorers, 0)
    for score in scorers.values():
        score(fresh_pairs()[:50])
    for _ in range(_ROUNDS):
        pairs = fresh_pairs()
        for name, score in scorers.items():
            started = time.process_time()
            correct[name] += score(pairs)
            rates[name].append(len(pairs) / (time.process_time() - started))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    for name, rate in medians.items():
        detail = f"documents a second; {correct[name]:,} correct totals in {_ROUNDS} rounds"
        show(f"{name}, {shape}", len(pairs), f"{rate:,.0f}", detail)
    if peer:
        show(
            f"ours over stickler-eval, {shape}",
            "",
            f"{medians['score_fields'] / medians[peer]:.1f} x",
        )
    else:
        show("stickler-eval", "", "not run", "install it with: pip install -e '.[bench]'")


def _stickler(with_items: bool) -> Callable[[Pairs], int]:
    """Give each field the peer's nearest comparator, and use its evaluator for many documents."""
    import stickler
    from pydantic import create_model
    from stickler.structured_object_evaluator.bulk_structured_model_evaluator import (
        BulkStructuredModelEvaluator,
    )

    comparators = {"date": stickler.DateComparator, "money": stickler.NumericComparator}

    def model(name: str, fields: dict[str, str], **more: Any) -> Any:
        for path, kind in fields.items():
            comparator = comparators.get(kind, stickler.NormalizedComparator)()
            field = stickler.ComparableField(comparator=comparator, threshold=1.0, default=None)
            more[path.rpartition(".")[2]] = (str | None, field)
        return create_model(name, __base__=stickler.StructuredModel, **more)

    line = model("Line", _ITEM_FIELDS)
    lines = {"lines": (list[line], stickler.ComparableField())} if with_items else {}
    invoice = model("Invoice", _FIELDS, **lines)

    def score(pairs: Pairs) -> int:
        evaluator = BulkStructuredModelEvaluator(invoice)
        for pair in pairs:
            evaluator.update(*(invoice(**{k: v for k, v in s.items() if k != "id"}) for s in pair))
        return int(evaluator.compute().field_metrics["total"]["tp"])

    return score
