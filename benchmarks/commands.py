"""The matching task on the embedded log: whole commands, a scrape, and the Recorder."""

import statistics
import time

from benchmarks.harness import (
    Settings,
    running_consumer,
    scrape,
    show,
    show_timing,
    timed,
    write_week,
)
from streamgrade import Recorder

_RECORDED_TRIALS = 20_000


def run(settings: Settings) -> None:
    show("--help", "", f"{timed('--help', repeats=7).seconds:.2f} s")
    show("demo", "", f"{timed('demo', '--store', settings.folder / 'demo').seconds:.2f} s")
    policy = settings.folder / "policy.yaml"
    policy.write_text("policy: {tolerance_minor: 0}\n")
    for trials in settings.sizes:
        week, records = write_week(settings, trials)
        root = settings.folder / f"store-{trials}"
        store = ("--store", root)
        show_timing("ingest", trials, timed("ingest", week, *store), records, "records")
        show_timing("consume --once", trials, timed("consume", "--once", *store), records, "events")
        show_timing("report", trials, timed("report", *store, repeats=3))
        show_timing(
            "replay --threshold", trials, timed("replay", "--threshold", 0.97, *store, repeats=3)
        )
        regrade = timed("replay", "--config", policy, *store)
        show_timing("replay --config (a full regrade)", trials, regrade, trials, "trials")
        show_timing("grade", trials, timed("grade", week), records, "records")
        stored = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        show("disk, log and view, over the input", trials, f"{stored / week.stat().st_size:.2f} x")
        with running_consumer(*store) as url:
            show("/metrics", trials, f"{_median_scrape_ms(url):.0f} ms")
    _recorder(settings)


def _median_scrape_ms(url: str) -> float:
    times = []
    for _ in range(21):
        started = time.perf_counter()
        scrape(url)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def _recorder(settings: Settings) -> None:
    times = []
    cpu_before = time.process_time()
    with Recorder(settings.folder / "recorded") as recorder:
        for number in range(_RECORDED_TRIALS):
            allocations = [{"invoiceId": f"INV-{number}", "amountMinor": number}]
            started = time.perf_counter()
            with recorder.trial(f"pay-{number}") as t:
                t.call("get_customer", {"customerId": "C-1"})
                t.call("search_invoices", {"customerId": "C-1", "reference": f"INV-{number}"})
                t.call("propose_match", {"paymentId": f"pay-{number}", "allocations": allocations})
                t.final = {
                    "action": "match",
                    "allocations": allocations,
                    "confidence": 0.95,
                    "explanation": "The reference and the amount fit.",
                }
            times.append(time.perf_counter() - started)
    cpu = (time.process_time() - cpu_before) / _RECORDED_TRIALS
    show(
        "Recorder, a trial in the agent's thread",
        _RECORDED_TRIALS,
        f"{statistics.median(times) * 1e6:.0f} µs",
        f"median; {cpu * 1e6:.0f} µs of CPU with its delivery",
    )
