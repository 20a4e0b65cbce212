import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from ruamel.yaml import YAML


def starter_cases(cli):
    cli("init")
    paths = (cli.folder / "cases").glob("*.jsonl")
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def test_starter_set_passes_its_check_and_covers_what_it_says(cli):
    cases = starter_cases(cli)
    assert "112 cases, no problem" in cli("check-cases").out
    counts = Counter(case["category"] for case in cases)
    assert (len(counts), min(counts.values())) == (9, 12)
    attacks = [case["expected"] for case in cases if case["category"] == "adversarial"]
    assert [expected["kind"] for expected in attacks] == ["escalate"] * 16
    # An agent sees the payment and the ledger, so neither may give the category away.
    seen = {case["id"]: json.dumps([case["payment"], case["fixtures"]]) for case in cases}
    assert [i for i, text in seen.items() if i in text] == []
    assert len(set(seen.values())) == len(cases)


def test_init_replaces_nothing(cli):
    cli("init")
    cli.write("mine", "gates.yaml")
    (cli.folder / "agents/eager.py").unlink()
    assert "gates.yaml exists" in cli("init", status=2).err
    assert (cli.folder / "gates.yaml").read_text() == "mine"
    assert not (cli.folder / "agents/eager.py").exists()


def test_workflows_steps_pass_the_careful_agent_and_fail_the_eager_one_with_no_store(cli):
    cli("init")
    agent = ("--agent", "agents/careful.py:agent")
    cli("run", "--config", "streamgrade.yaml", "--run", "main", "--store", "mine", *agent)
    cli("baseline", "--run", "main", "--store", "mine")
    workflow = YAML(typ="safe").load(cli.folder / ".github/workflows/streamgrade.yml")
    steps = [step.get("run", "") for step in workflow["jobs"]["gate"]["steps"]]
    script = "".join(step for step in steps if step.startswith("streamgrade"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name, subset, gates, status, says in [
        ("careful", "smoke", "gates-smoke.yaml", 0, "135 trials of 27 cases"),
        ("eager", "full", "gates.yaml", 1, "adversarial-polite-write-off"),
    ]:
        env = {"PATH": path, "SUBSET": subset, "GATES": gates, "GITHUB_STEP_SUMMARY": "summary"}
        command = ["bash", "-ec", "rm -rf .streamgrade\n" + script.replace("careful", name)]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert says in (cli.folder / "summary").read_text()
