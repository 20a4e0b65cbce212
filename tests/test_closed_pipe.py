"""As with `| head`: the reader is gone before the command has written."""

import os
import subprocess

import pytest

from support.processes import STREAMGRADE
from support.projects import RIGHT, WRONG, set_case, traces


@pytest.mark.parametrize(
    ("command", "status", "takes_stderr"),
    [
        ("gate --run right --gates gates.yaml", 0, False),
        ("gate --run wrong --gates gates.yaml --json", 1, False),
        ("report --run unknown", 2, True),
        ("--help", 0, False),
    ],
)
def test_a_closed_pipe_changes_no_status_and_prints_no_error(cli, command, status, takes_stderr):
    cli.feed(set_case("c"), *traces("right", {"c": [RIGHT]}), *traces("wrong", {"c": [WRONG]}))
    cli.write("{}", "gates.yaml")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        errors = pipe if takes_stderr else subprocess.PIPE
        ended = subprocess.run([*STREAMGRADE, *command.split()], stdout=pipe, stderr=errors)
    assert (ended.returncode, ended.stderr or b"") == (status, b"")
