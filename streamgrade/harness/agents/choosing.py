"""From what `run` was given to a way of making agents, and the labels that their trials carry."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import PathFinder
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events import jsontext
from streamgrade.events.digests import short_digest
from streamgrade.events.limits import MAX_NAME_CHARS
from streamgrade.harness.agents import worker
from streamgrade.harness.agents.command import CommandAgent
from streamgrade.harness.agents.endpoint import Endpoint
from streamgrade.harness.agents.model import ModelAgent, Prices
from streamgrade.harness.attempt import Agent
from streamgrade.harness.secrets import Redactor


class Candidate(NamedTuple):
    new_agent: Callable[[], Agent]
    model: str
    prompt_version: str


def python_candidate(reference: str, redact: Redactor) -> Candidate:
    module, _, name = reference.rpartition(":")
    if not module or not name.isidentifier():
        raise StreamgradeError(
            f"--agent is {reference!r}; expected module:function or file.py:function."
        )
    # With -P, no file in the working folder stands in for a module that the worker needs.
    command = [sys.executable, "-P", "-m", worker.__name__, reference]
    source = module if module.endswith(".py") else _source_of(module)
    return Candidate(lambda: CommandAgent(command, redact), reference, _digest_of([source]))


def command_candidate(line: str, redact: Redactor) -> Candidate:
    try:
        command = shlex.split(line)
    except ValueError as error:
        raise StreamgradeError(f"--command can't be split into words ({error}).") from None
    if not command or not shutil.which(command[0]):
        raise StreamgradeError(
            "--command names no program that can be run. It is not given to a shell; check its "
            "first word and PATH."
        )
    # A program on PATH is the interpreter, whose build differs between machines.
    scripts = command if "/" in command[0] and len(command) == 1 else command[1:]
    name = " ".join(redact(line).split())[:MAX_NAME_CHARS]
    return Candidate(lambda: CommandAgent(command, redact), name, _digest_of(scripts))


def model_candidate(
    url: str,
    model: str | None,
    key_variable: str,
    prompt_file: Path | None,
    options_text: str,
    prices: Prices | None,
) -> Candidate:
    if not model:
        raise StreamgradeError("--endpoint needs --model NAME.")
    options = jsontext.parse_or(options_text, None, allow_nan=False)
    if type(options) is not dict or options.keys() & {"model", "messages", "tools", "stream"}:
        raise StreamgradeError(
            '--model-options is not a JSON object of settings, such as {"max_tokens": 500}.'
        )
    source = prompt_file or files("streamgrade.harness") / "starter" / "prompt.txt"
    try:
        prompt = source.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise StreamgradeError(f"{prompt_file} is not UTF-8 text. Save it as UTF-8.") from None
    endpoint = Endpoint(url, os.environ.get(key_variable, "").strip())
    agent = ModelAgent(endpoint, model, prompt, options, prices)
    return Candidate(lambda: agent, model, short_digest([prompt, options]))


def _source_of(module: str) -> str:
    """Find a module's file without importing it: the agent's code runs only in its own process."""
    path: list[str] | None = [str(Path.cwd()), *sys.path]
    origin = None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, path) if path else None
        path = list(spec.submodule_search_locations or ()) if spec else None
        origin = spec.origin if spec else None
    return origin or ""


def _digest_of(names: Iterable[str]) -> str:
    """Hash those that are files, so that editing the agent makes a new version."""
    found = [Path(name) for name in names if os.path.isfile(name)]  # noqa: PTH113 (never raises)
    return short_digest([path.read_bytes().splitlines() for path in found]) if found else "none"
