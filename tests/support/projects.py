"""Small case sets, agents and runs, for the tests of offline evaluation."""

import json
import textwrap

from support.records import case, escalation, expect, match, payment, trace
from support.stores import events_of

RIGHT, WRONG, UNSURE, ESCALATES = match(), match("INV-2"), match("INV-2", 0.5), escalation()


def invoice(number="INV-1", amount=100, **more):
    known = {"id": number, "customerId": "C-1", "currency": "EUR"}
    return known | {"amountMinor": amount, "openMinor": amount} | more


def set_case(case_id, category="exact", **more):
    fixtures = {
        "invoices": [invoice(), invoice("INV-2")],
        "customers": [{"id": "C-1", "name": "Acme Ltd"}],
    }
    known = {"category": category, "payment": payment(), "fixtures": fixtures, "expected": expect()}
    return case(case_id, **known | more)


def write_set(cli, cases=1, settings="setVersion: v1\n", lock=True):
    if isinstance(cases, int):
        cases = [set_case(f"c{n}", payment=payment() | {"id": f"p{n}"}) for n in range(cases)]
    (cli.folder / "cases").mkdir(exist_ok=True)
    cli.write(cases, "cases/all.jsonl")
    cli.write(settings, "cases/set.yaml")
    if lock:
        cli("check-cases", "--update")


def write_agent(cli, body, head="", define="def"):
    """Write an agent with this body, and return the options that name it."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = (
        f"import asyncio, os, time, streamgrade\nRIGHT = {RIGHT!r}\nWRONG = {WRONG!r}\n{head}\n"
    )
    name = cli.write(f"{source}{define} agent(payment, tools):\n{body}\n", "my_agent.py")
    return "--agent", f"{name}:agent"


def run(cli, *options, name="r", trials=1, status=0):
    return cli(
        "run", "--run", name, "--trials", trials, "--concurrency", 1, *options, status=status
    )


def trials_of(cli, case_id="c0"):
    return events_of(cli, "trial", case_id)


def traces(name, finals_by_case, **more):
    return [
        trace(case_id, run=name, mode="offline", trialId=str(number), final=final, **more)
        for case_id, finals in finals_by_case.items()
        for number, final in enumerate(finals)
    ]


def gate(cli, name, *options, rules="", status=0):
    """Return the gate's result, with its rules by name."""
    gates = cli.write(rules, "gates.yaml")
    done = cli("gate", "--run", name, "--gates", gates, "--json", *options, status=status)
    result = json.loads(done.out)
    return result | {"rules": {rule["rule"]: rule for rule in result["rules"]}}


def not_passed(result):
    statuses = {name: rule["status"] for name, rule in result["rules"].items()}
    return {name: s for name, s in statuses.items() if s in ("fail", "no-evidence")}
