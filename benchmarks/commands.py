"""The matching task on the embedded log: whole commands, a scrape, and the Recorder."""

import statistics
import time
from pathlib import Path

from benchmarks.harness import (
    Settings,
    graded_week,
    median_scrape_ms,
    running_consumer,
    show,
    show_timing,
    timed,
    write_week,
)
from streamgrade import Recorder
from streamgrade.demo.traffic import CASE_PREFIX

_RECORDED_TRIALS = 20_000


def run(settings: Settings) -> None:
    show("--help", "", f"{timed('--help', repeats=7).seconds:.2f} s")
    show("demo", "", f"{timed('demo', '--store', settings.folder / 'demo').seconds:.2f} s")
    for trials in settings.sizes:
        root = graded_week(settings, trials)
        week, _ = write_week(settings, trials)
        stored = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        show("disk, log and view, over the input", trials, f"{stored / week.stat().st_size:.2f} x")
        time_reading(settings, root, trials)
        store = ("--store", root)
        for command in (
            ("sweep", "--min-precision", 0.99),
            ("drift", "--since", "2d"),
            ("incidents",),
            ("show", f"{CASE_PREFIX}000001"),
        ):
            show_timing(command[0], trials, timed(*command, *store))
    _recorder(settings)


def time_reading(settings: Settings, root: Path, trials: int, prefix: str = "") -> None:
    """Time the three main jobs on a graded store."""
    store, policy = ("--store", root), settings.folder / "policy.yaml"
    policy.write_text("policy: {tolerance_minor: 0}\n")
    show_timing(f"{prefix}report", trials, timed("report", *store, repeats=3))
    what_if = timed("replay", "--threshold", 0.97, *store, repeats=3)
    show_timing(f"{prefix}replay --threshold", trials, what_if)
    regrade = timed("replay", "--config", policy, *store)
    show_timing(f"{prefix}replay --config, hard checks", trials, regrade, trials, "trials")
    with running_consumer(*store) as url:
        show(f"{prefix}/metrics", trials, f"{median_scrape_ms(url):.0f} ms")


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
