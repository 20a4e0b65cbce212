import asyncio
import dataclasses
import inspect
import json
import subprocess
import sys
import textwrap
import threading
from decimal import Decimal

import pydantic
import pytest

from streamgrade import Recorder
from streamgrade.intake.recorder import courier
from streamgrade.store.directory import Store
from streamgrade.store.locks import turn_to_write
from support.records import escalation, expect, match, payment
from support.stores import events_of


@pytest.fixture
def recorder(cli):
    with Recorder(cli.store, run="r", model="m", threshold=0.8) as recorder:
        yield recorder


def trials_of(cli, recorder, case_id="c"):
    assert recorder.flush(60)
    return events_of(cli, "trial", case_id)


def run_agent(cli, script):
    script = "from streamgrade import Recorder\n" + textwrap.dedent(script)
    return subprocess.run(
        [sys.executable, "-c", script], cwd=cli.folder, capture_output=True, text=True
    )


def test_trial_captures_calls_output_latency_and_cost(cli, recorder):
    def search_invoices(customer_id, reference=None):
        return ["INV-1"]

    recorder.case("c", category="exact", payment=payment())
    with recorder.trial("c") as t:
        assert t.tool(search_invoices)("A", reference="r") == ["INV-1"]
        arguments = {"paymentId": "p"}
        t.call("propose_match", arguments)
        arguments.clear()
        t.add_cost(0.25)
        t.add_cost(Decimal("0.5"))
        t.final = match()
    recorder.label("c", expect())

    (trial,) = trials_of(cli, recorder)
    assert trial["calls"] == [
        {"name": "search_invoices", "args": {"customer_id": "A", "reference": "r"}},
        {"name": "propose_match", "args": {"paymentId": "p"}},
    ]
    assert trial["latencyMs"] > 0
    wanted = {"id": t.id, "costUsd": 0.75, "run": "r", "model": "m", "threshold": 0.8}
    assert wanted.items() <= trial.items()
    assert (trial["outcome"], trial["category"]) == ("correct-match", "exact")


def test_concurrent_async_trials_keep_their_own_calls_and_a_cancelled_one_is_recorded(cli):
    async def get_customer(customer_id):
        await asyncio.sleep(0)

    async def agent(recorder, case_id, seconds):
        async with recorder.trial(case_id) as t:
            tool = t.tool(get_customer)
            assert inspect.iscoroutinefunction(tool)
            await tool(case_id)
            await asyncio.sleep(seconds)
            t.final = escalation()

    async def main():
        async with Recorder(cli.store) as recorder:
            slow = asyncio.create_task(agent(recorder, "slow", 999))
            await asyncio.gather(*(agent(recorder, f"c{n}", 0) for n in range(20)))
            slow.cancel()
            await asyncio.wait([slow])
            assert await recorder.aflush(60)

    asyncio.run(main())
    cli("consume", "--once")
    assert cli.outcomes() == {"pending": 20, "invalid-output": 1}
    assert cli.json("show", "c7")["events"][0]["calls"][0]["args"] == {"customer_id": "c7"}


def test_agent_that_raises_still_leaves_a_trial(cli, recorder):
    with pytest.raises(ZeroDivisionError), recorder.trial("c") as t:
        t.tool(lambda: 1 / 0, "escalate")()
    (trial,) = trials_of(cli, recorder)
    assert trial["outcome"] == "invalid-output"
    assert trial["extra"] == {"error": "ZeroDivisionError: division by zero"}
    assert trial["calls"][0]["name"] == "escalate"


class Unprintable:
    def __str__(self):
        raise RuntimeError


def awkward_values():
    circular, deep = {}, []
    circular["self"] = circular
    for _ in range(50_000):
        deep = [deep]
    tangled = [[] for _ in range(30)]
    for each in tangled:
        each += tangled
    return [
        tangled,
        *(float("nan"), "\udead", 10**30, 10**9000, circular, deep, {(1, 2): {3}}),
        *(b"\xff", Unprintable(), threading.Lock(), Decimal("NaN"), (n for n in ())),
    ]


def test_no_value_crashes_the_agent_or_loses_its_trial(cli, recorder):
    values = awkward_values()
    for value in values:
        with recorder.trial("c") as t:
            t.call("escalate", value)
            t.add_cost(value)
            t.final = match() | {"note": value}
        with recorder.trial("c") as t:
            t.call(value)
    outcomes = [trial["outcome"] for trial in trials_of(cli, recorder)]
    assert outcomes == ["pending", "forbidden"] * len(values)


def test_dataclass_and_pydantic_answers_are_graded(cli, recorder):
    @dataclasses.dataclass
    class Allocation:
        invoiceId: str
        amountMinor: Decimal

    class Escalation(pydantic.BaseModel):
        action: str = "escalate"
        reason_tags: list[str] = pydantic.Field([], serialization_alias="reasonTags")
        explanation: str = ""

    proposal = match(confidence=Decimal("0.95")) | {
        "allocations": [Allocation("INV-1", Decimal(100))]
    }
    for final in (proposal, Escalation()):
        with recorder.trial("c") as t:
            t.final = final
    recorder.label("c", expect())
    assert [t["outcome"] for t in trials_of(cli, recorder)] == ["correct-match", "missed-match"]


@pytest.mark.parametrize("as_text", [False, True])
def test_oversized_trial_is_shortened_marked_and_graded_the_same(cli, recorder, as_text):
    final = match() | {"explanation": "é" * 5_000_000}
    with recorder.trial("c") as t:
        t.call("search_invoices", {"reference": "x" * 9_000_000})
        t.final = json.dumps(final) if as_text else final
    recorder.label("c", expect())
    (trial,) = trials_of(cli, recorder)
    assert (trial["outcome"], trial["extra"]) == ("correct-match", {"shortened": True})
    assert "(shortened by" in trial["calls"][0]["args"]["reference"]


def test_runaway_loop_keeps_every_tool_name(cli, recorder):
    with recorder.trial("c") as t:
        for _ in range(200_000):
            t.call("search_invoices", {"reference": "INV-1"})
        t.call("write_off")
    (trial,) = trials_of(cli, recorder)
    assert [call["name"] for call in trial["calls"]] == ["search_invoices", "write_off"]
    assert trial["extra"]["callsMade"] == 200_001


def test_invalid_label_is_logged_counted_and_kept(cli, recorder, caplog):
    recorder.label("c", {"kind": "mtach"})
    assert recorder.flush(60)
    assert recorder.rejected == 1
    assert "Invalid records: 1" in caplog.text
    assert "mtach" not in caplog.text
    assert 'kind is "mtach"' in next(cli.store.glob("rejects/*.reasons.txt")).read_text()
    assert "mtach" in next(cli.store.glob("rejects/*.jsonl")).read_text()


def test_setting_that_no_trial_could_carry_fails_at_the_start():
    with pytest.raises(ValueError, match="threshold is 90"):
        Recorder(threshold=90)


def test_agent_goes_on_while_the_log_is_locked_and_nothing_is_lost(cli, recorder):
    Store.open_for_writing(cli.store).open_log().close()

    def agent():
        for _ in range(500):
            with recorder.trial("c"):
                pass

    with turn_to_write(cli.store / "log/0.lock"):
        threads = [threading.Thread(target=agent) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not recorder.flush(0.2)
    assert len(trials_of(cli, recorder)) == 2000


def test_unwritable_store_holds_records_then_drops_loudly(cli, caplog, monkeypatch):
    monkeypatch.setattr(courier, "_MAX_HELD_BYTES", 1000)
    cli.store.touch()
    recorder = Recorder(cli.store)
    for _ in range(20):
        with recorder.trial("c"):
            pass
    assert 0 < recorder.dropped < 20
    assert "holding records in memory" in caplog.text
    assert "Records dropped so far" in caplog.text
    cli.store.unlink()
    assert len(trials_of(cli, recorder)) == 20 - recorder.dropped


def test_exit_flushes_in_the_parent_and_in_its_forked_workers(cli):
    done = run_agent(
        cli,
        """
        import multiprocessing
        recorder = Recorder()
        def work():
            for _ in range(50):
                with recorder.trial("c"): pass
        work()
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
        for worker in workers: worker.start()
        for worker in workers: worker.join()
        work()
        raise SystemExit(7)
        """,
    )
    assert done.returncode == 7
    assert "streamgrade" not in done.stderr
    assert not list(cli.store.glob("spool/*"))
    assert len(cli.json("show", "c")["events"]) == 250


def test_trials_of_a_killed_agent_are_picked_up_by_the_consumer(cli):
    done = run_agent(
        cli,
        """
        import os
        recorder = Recorder()
        for _ in range(100):
            with recorder.trial("c"): pass
        os.kill(os.getpid(), 9)
        """,
    )
    assert done.returncode == -9
    cli("consume", "--once")
    assert cli.outcomes() == {"invalid-output": 100}


def test_recording_loads_no_heavy_library(cli):
    done = run_agent(
        cli,
        """
        import sys
        with Recorder() as recorder, recorder.trial("c"): pass
        print(*{"numpy", "scipy", "kafka", "rich", "typer", "babel", "sklearn"} & set(sys.modules))
        """,
    )
    assert (done.stdout.strip(), done.stderr) == ("", "")


def test_flush_delivers_what_the_terminated_workers_of_a_pool_left(cli):
    done = run_agent(
        cli,
        """
        import multiprocessing, os
        recorder = Recorder()
        def work(number):
            with recorder.trial("c"): pass
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(20))
        os._exit(0 if recorder.flush() else 1)
        """,
    )
    assert done.returncode == 0
    assert len(cli.json("show", "c")["events"]) == 20


def test_trials_recorded_while_python_exits_are_delivered(cli):
    script = textwrap.dedent(
        """
        import atexit, threading
        def record():
            with recorder.trial("c"): pass
        atexit.register(record)
        from streamgrade import Recorder
        recorder = Recorder()
        threading.Thread(target=lambda: (threading.main_thread().join(), record())).start()
        """
    )
    subprocess.run([sys.executable, "-c", script], cwd=cli.folder, check=True)
    assert len(cli.json("show", "c")["events"]) == 2
