import shlex
import shutil
import sys

import pytest

from support.projects import RIGHT, run, trials_of, write_set
from support.records import ROOT


def command(cli, source):
    head = "import json, sys\nsay = lambda **m: print(json.dumps(m), flush=True)\n"
    return "--command", shlex.join([sys.executable, cli.write(head + source, "an agent.py")])


@pytest.mark.parametrize("loop", ["while line := sys.stdin.readline():", "if input():"])
def test_command_speaks_json_lines_whether_it_stays_or_exits_after_each_payment(cli, loop):
    write_set(cli, 3)
    source = f"""
say(type="ready")
{loop}
    print("thinking", flush=True)
    say(type="call", name="get_customer", args={{"customerId": "C-1"}})
    name = json.loads(input())["result"]["name"]
    say(type="cost", usd=0.5)
    say(type="final", final={RIGHT!r} | {{"explanation": name}})
"""
    assert "agent: thinking" in run(cli, *command(cli, source)).err
    assert cli.outcomes() == {"correct-match": 3}
    (trial,) = trials_of(cli)
    assert (trial["final"]["explanation"], trial["costUsd"]) == ("Acme Ltd", 0.5)


def test_agent_that_cannot_start_is_an_error_and_no_trial(cli):
    write_set(cli)
    cli.write("def agent(payment): pass", "one_argument.py")
    for options, says in [
        (["--agent", "absent:agent"], "No module named 'absent'"),
        (["--agent", "one_argument:agent"], "(payment, tools)"),
        (["--command", "no-such-program"], "no program"),
        (command(cli, "sys.exit(4)"), "exited with status 4"),
        ([], "one of --agent"),
    ]:
        assert says in run(cli, *options, status=2).err
    cli("consume", "--once")
    assert cli.outcomes() == {}


@pytest.mark.skipif(not shutil.which("node"), reason="install Node.js to run the manual's example")
def test_manuals_javascript_agent_runs(cli):
    write_set(cli, 2)
    source = (ROOT / "docs/offline.md").read_text().partition("```js\n")[2].partition("```")[0]
    run(cli, "--command", f"node {cli.write(source, 'agent.mjs')}")
    assert cli.outcomes() == {"missed-match": 2}
