"""What `run` adds to a trial, and how long a gate takes."""

import json
import random
from pathlib import Path

from benchmarks.harness import Settings, show, show_timing, timed
from streamgrade.clock import now_micros
from streamgrade.demo.traffic import payment_records

_CASES = 1000
_FEW, _MANY = 1, 21

# Three tool calls and no thinking, so that all of a trial's time is the harness's.
_AGENT = """
def agent(payment, tools):
    invoice = tools.search_invoices()["invoices"][0]
    tools.get_customer(invoice["customerId"])
    tools.escalate(payment["id"], "unsure", [invoice["id"]])
    return {"action": "escalate", "reasonTags": ["unsure"], "explanation": "Not sure."}
"""


def run(settings: Settings) -> None:
    folder = settings.folder / "offline"
    cases = _write_set(folder / "cases", settings.seed)
    (folder / "idle.py").write_text(_AGENT)
    agent = ("--agent", f"{folder / 'idle.py'}:agent", "--cases", cases)
    for concurrency in (1, 4):
        few, many = (
            timed(
                *("run", *agent, "--run", "idle", "--trials", trials, "--concurrency", concurrency),
                *("--store", folder / f"store-{concurrency}-{trials}"),
            ).seconds
            for trials in (_FEW, _MANY)
        )
        added = (many - few) / (_CASES * (_MANY - _FEW))
        show(
            f"run --concurrency {concurrency}, each further trial",
            _CASES * _MANY,
            f"{added * 1000:.2f} ms",
            f"stored and graded; {many / (_CASES * _MANY) * 1000:.2f} ms with start-up",
        )

    store = ("--store", folder / "store")
    timed("run", *agent, "--run", "idle", *store)
    careful = ("--agent", "streamgrade.harness.examples.careful:agent", "--cases", cases)
    timed("run", *careful, "--run", "careful", *store)
    (folder / "gates.yaml").write_text("max_cost_increase: noise\n")
    gate = ("gate", "--run", "careful", "--baseline", "idle", "--gates", folder / "gates.yaml")
    show_timing("gate, with measured noise", _CASES * 5, timed(*gate, *store, repeats=3))


def _write_set(folder: Path, seed: int) -> Path:
    folder.mkdir(parents=True)
    rng, now = random.Random(seed), now_micros()
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(_CASES):
            case, _, label = payment_records(f"pay-{number}", now, rng)
            file.write(json.dumps(case | {"expected": label["expected"]}) + "\n")
    (folder / "set.yaml").write_text("setVersion: v1\nheldOutShare: 0\n")
    timed("check-cases", "--cases", folder, "--update")
    return folder
