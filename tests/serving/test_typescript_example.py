import os
import shutil
import subprocess

from support.records import ROOT
from support.services import require
from support.serving import TOKEN

EXAMPLE = ROOT / "examples" / "typescript"


def test_the_typescript_agent_compiles_and_its_trials_are_graded(cli, start_server):
    node = require("node", "install Node.js 18 or newer (apt-get install nodejs npm)")
    tsc = require(EXAMPLE / "node_modules/.bin/tsc", "run `npm install` in examples/typescript")
    subprocess.run([tsc, "--project", EXAMPLE, "--outDir", cli.folder], check=True)
    shutil.copy(EXAMPLE / "package.json", cli.folder)
    server = start_server(token=TOKEN)

    def run_agent(token):
        env = os.environ | {"STREAMGRADE_URL": server.url, "STREAMGRADE_TOKEN": token}
        return subprocess.run([node, "agent.js"], env=env, capture_output=True, text=True)

    refused = run_agent("another-token")
    assert refused.returncode == 1
    assert "The token is missing or wrong" in refused.stderr
    assert "Trying again" not in refused.stderr

    done = run_agent(TOKEN)
    assert done.returncode == 0, done.stderr
    cli("consume", "--once")
    assert cli.outcomes("report", "--run", "typescript") == {
        "correct-match": 1,
        "wrong-match-auto": 1,
        "correct-abstain": 1,
    }
