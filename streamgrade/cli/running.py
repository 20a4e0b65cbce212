"""The `run` command."""

import math
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamgrade.cli.cases import DEFAULT_CASES, CasesDir, read_case_set
from streamgrade.cli.gates import LACKS_EVIDENCE
from streamgrade.cli.options import ConfigFile, Kafka, KafkaConfig, StoreDir, Topic, read_config
from streamgrade.cli.stopping import stop_requests
from streamgrade.errors import StreamgradeError
from streamgrade.present.output import Screen, say
from streamgrade.present.text import counted
from streamgrade.store.root import DEFAULT_STORE

if TYPE_CHECKING:
    from streamgrade.harness.agents.model import Prices


class Subset(StrEnum):
    FULL = "full"
    SMOKE = "smoke"
    HELD_OUT = "held-out"


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a number.")
    return value


def _text(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def _number(metavar: str, help_text: str, least: float, most: float | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help_text, min=least, max=most, callback=_finite)


def run(
    run: Annotated[str, _text("NAME", "A name for this run.")],
    agent: Annotated[
        str | None,
        _text("MODULE:NAME", "A Python function, sync or async; file.py:name works too."),
    ] = None,
    command: Annotated[str | None, _text("TEXT", "A command that speaks JSON Lines.")] = None,
    endpoint: Annotated[str | None, _text("URL", "An OpenAI-compatible base URL.")] = None,
    cases: CasesDir = DEFAULT_CASES,
    subset: Annotated[
        Subset, _text("NAME", "smoke, held-out, or by default full: all that is not held out.")
    ] = Subset.FULL,
    trials: Annotated[int, _number("N", "Trials of each case; 5 by default.", 1, 10_000)] = 5,
    concurrency: Annotated[int, _number("N", "Trials at once; 4 by default.", 1, 256)] = 4,
    timeout: Annotated[
        float, _number("SECONDS", "The time that a trial gets; 120 by default.", 0.001, 86_400)
    ] = 120,
    retries: Annotated[
        int, _number("N", "Further tries of a trial in an outage; 5 by default.", 0, 1000)
    ] = 5,
    max_cost_usd: Annotated[
        float | None, _number("X", "Start no trial once the run has spent this.", 0)
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Run only what the run lacks.")] = False,
    model: Annotated[
        str | None, _text("NAME", "The endpoint's model, or a label for another agent's.")
    ] = None,
    prompt: Annotated[Path | None, _text("FILE", "The endpoint's system prompt.")] = None,
    model_options: Annotated[
        str | None, _text("JSON", "Keys to add to each request to the endpoint; null drops one.")
    ] = None,
    api_key_env: Annotated[
        str, _text("NAME", "The variable that has the key; OPENAI_API_KEY by default.")
    ] = "OPENAI_API_KEY",
    input_price: Annotated[
        float | None, _number("USD", "The endpoint's price of a million input tokens.", 0)
    ] = None,
    output_price: Annotated[
        float | None, _number("USD", "The endpoint's price of a million output tokens.", 0)
    ] = None,
    prompt_version: Annotated[
        str | None, _text("V", "A label; by default a hash of the prompt or the agent's file.")
    ] = None,
    tool_schema_version: Annotated[
        str | None, _text("V", "A label; by default a hash of the four tools' schemas.")
    ] = None,
    threshold: Annotated[
        float | None, _number("X", "The auto-apply threshold, if the config has none.", 0, 1)
    ] = None,
    config: ConfigFile = None,
    store: StoreDir = DEFAULT_STORE,
    kafka: Kafka = None,
    topic: Topic = None,
    kafka_config: KafkaConfig = None,
) -> None:
    """Run an agent on a case set, offline, and grade it. An incomplete run exits with 3.

    --config becomes the store's grader version, as it does for `consume`.
    """
    from streamgrade.events.digests import short_digest
    from streamgrade.harness import evaluation
    from streamgrade.harness.agents import choosing
    from streamgrade.harness.recording import Recording
    from streamgrade.harness.runner import Limits, Runner
    from streamgrade.harness.secrets import Redactor
    from streamgrade.harness.tool_schemas import TOOL_SCHEMAS
    from streamgrade.intake.sinks import target_of
    from streamgrade.replay.baselines import names_a_file
    from streamgrade.store.directory import Store

    if not run or names_a_file(run):
        raise StreamgradeError("--run needs a name, and one that doesn't end in .json.")
    redact, prices = Redactor(api_key_env), _prices(input_price, output_price)
    if [agent, command, endpoint].count(None) != 2:
        raise StreamgradeError("Pass one of --agent, --command and --endpoint.")
    if endpoint is not None:
        if max_cost_usd is not None and prices is None:
            raise StreamgradeError("--max-cost-usd needs --input-price and --output-price.")
        options = model_options or "{}"
        candidate = choosing.model_candidate(endpoint, model, api_key_env, prompt, options, prices)
    elif prompt or model_options or prices:
        raise StreamgradeError("--prompt, --model-options and the prices are for --endpoint.")
    elif agent is not None:
        candidate = choosing.python_candidate(agent, redact)
    else:
        candidate = choosing.command_candidate(command or "", redact)

    case_set, wanted = read_case_set(cases), read_config(config)
    if not (chosen := case_set.subset(subset.value)):
        raise StreamgradeError("The set holds no case out. Add cases, or raise its heldOutShare.")
    target, opened = target_of(store, kafka, topic, kafka_config), Store.open_for_writing(store)
    grader = evaluation.config_for(opened, wanted)
    labels = {
        "run": run,
        "setVersion": case_set.version,
        "promptVersion": prompt_version or candidate.prompt_version,
        "model": model or candidate.model,
        "toolSchemaVersion": tool_schema_version or short_digest(TOOL_SCHEMAS),
    }
    thresholds = evaluation.thresholds_for(grader, threshold, {case.category for case in chosen})
    with stop_requests() as stop, ExitStack() as resources:
        recording = Recording(
            opened, target, labels, thresholds, subset.value, chosen, trials, resources
        )
        jobs, limits = recording.start(resume), Limits(concurrency, timeout, retries, max_cost_usd)
        tools = grader.allowed_tools
        runner = Runner(candidate.new_agent, limits, tools, redact, recording.spent_usd)
        failures = evaluation.record_trials(runner, jobs, recording, lambda: bool(stop))
    is_graded = target is None and evaluation.grade_now(opened, grader)

    if failures and subset is Subset.HELD_OUT:
        # An agent's error may quote the payment.
        say(f"No output in {counted(failures.total(), 'trial')}.")
    else:
        for failure, count in failures.most_common(5):
            say(f"No output in {counted(count, 'trial')}: {failure}")
    spent = f", for ${runner.spent_usd:.4g}" if runner.spent_usd else ""
    size = f"{recording.recorded:,} of {counted(recording.planned, 'trial')}"
    Screen().line(f"The run {run} has {size} of {counted(len(chosen), 'case')}{spent}.")
    if recording.recorded < recording.planned:
        say(f"It is incomplete, because {runner.stopped_because}. Finish it with --resume.")
        raise typer.Exit(LACKS_EVIDENCE)
    if is_graded:
        _show_outcomes(store, run)
    else:
        say("A consumer has yet to grade it: `streamgrade consume --once`, with any --config.")


def _prices(of_input: float | None, of_output: float | None) -> "Prices | None":
    from streamgrade.harness.agents.model import Prices

    if of_input is not None and of_output is not None:
        return Prices(of_input, of_output)
    if of_input is not None or of_output is not None:
        raise StreamgradeError("Pass both --input-price and --output-price.")
    return None


def _show_outcomes(store: Path, run: str) -> None:
    from streamgrade.present.match_report import show_danger, show_outcomes
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.report import build_report
    from streamgrade.replay.scope import Selection
    from streamgrade.store.directory import Store

    with open_workspace(Store(store)) as workspace:
        graded = workspace.read(workspace.live_views(), workspace.version, Selection(run))
        report, screen = build_report(graded, 0), Screen()
    show_danger(screen, report)
    show_outcomes(screen, report)
