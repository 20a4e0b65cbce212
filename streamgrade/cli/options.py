"""Options that several commands share, and how their values are read."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from streamgrade.clock import now_micros
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import parse_time_or_age
from streamgrade.present.output import say

if TYPE_CHECKING:
    from streamgrade.grading.config import Config, MatchConfig
    from streamgrade.intake.otlp.mapping import Mapping
    from streamgrade.replay.scope import Selection

T = TypeVar("T")


def _checked_threshold(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter(f"{value:g} is not a confidence from 0 to 1, such as 0.95.")
    return value


def _checked_encoding(name: str | None) -> str | None:
    try:
        b"a".decode(name or "utf-8", "ignore")  # Refuses codecs that are not for text, such as hex.
        return name and codecs.lookup(name).name
    except LookupError:
        raise typer.BadParameter(f"{name!r} is not an encoding. Try cp1252 or utf-8.") from None


StoreDir = Annotated[Path, typer.Option("--store", metavar="DIR", help="The store's folder.")]
Kafka = Annotated[
    str | None, typer.Option(metavar="HOSTS", help="Kafka's brokers, such as localhost:9092.")
]
Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="The topic; streamgrade by default.")
]
KafkaConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="TLS and SASL settings for Kafka, in YAML.")
]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE...", help="JSON Lines or a JSON array; - is standard input."),
]
Gold = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A table of gold documents, or of match labels: CSV, TSV, xlsx, JSON or JSON Lines.",
    ),
]
Pred = Annotated[
    str | None, typer.Option(metavar="FILE", help="A table of an extractor's predictions.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The grader's config, in YAML.")
]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        callback=_checked_threshold,
        help="Grade as if this auto-apply threshold had applied to every trial.",
    ),
]
Run = Annotated[str | None, typer.Option(metavar="NAME", help="Only this run.")]
Since = Annotated[
    str | None, typer.Option(metavar="T", help="From this time on: ISO 8601, or an age such as 7d.")
]
Until = Annotated[str | None, typer.Option(metavar="T", help="Only before this time.")]
AsOf = Annotated[
    str | None,
    typer.Option(metavar="T", help="Leave out the labels that were given after this time."),
]
GraderVersion = Annotated[
    str | None, typer.Option("--version", metavar="V", help="A grader version of the store's.")
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write one HTML page, with plots.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MaxCases = Annotated[
    int | None,
    typer.Option("--cases", metavar="N", min=0, help="List N cases; 10 by default, 100 in JSON."),
]
Limit = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="List at most N; 50 by default, all in JSON.")
]
SetVersion = Annotated[
    str | None,
    typer.Option(metavar="V", help="The set version of traces and cases that name none."),
]
SkipInvalid = Annotated[
    bool, typer.Option("--skip-invalid", help="Go on past bad records, and take in the rest.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", callback=_checked_encoding, help="The files' encoding, if not Unicode."
    ),
]
OtlpConfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Which attributes of OpenTelemetry spans to read, in YAML."),
]


def read_selection(run: str | None, since: str | None, until: str | None) -> "Selection":
    from streamgrade.replay.scope import Selection

    now = now_micros()
    start, end = read_time("--since", since, now), read_time("--until", until, now)
    if start is not None and end is not None and start >= end:
        raise StreamgradeError("--since is not before --until. Swap them, or widen the range.")
    return Selection(run, start, end)


def read_time(option: str, text: str | None, now: int | None = None) -> int | None:
    if text is None:
        return None
    try:
        return parse_time_or_age(text, now or now_micros())
    except ValueError:
        raise StreamgradeError(
            f"{option} is {text!r}; expected ISO 8601, such as 2026-04-03 or "
            "2026-04-03T09:30:00Z, or an age, such as 7d, 24h or 5m."
        ) from None


def read_grader(store: Path, config: Path | None, version: str | None) -> "Config | None":
    """Return the config in a file, or that of the store's version which starts so."""
    if version is None:
        return read_config(config)
    if config:
        raise StreamgradeError("Pass --config or --version, and not both.")
    from streamgrade.grading.config import version_of
    from streamgrade.store.directory import Store

    opened = Store(store)
    found = [name for name in opened.versions() if name.startswith(version)]
    if len(found) != 1:
        raise StreamgradeError(
            f"{version!r} is not one version or file. See `streamgrade versions`."
        )
    stored = opened.config_of(found[0])
    if version_of(stored) != found[0]:
        say(f"The rules or the plug-in have changed since {found[0]}; today's apply to its config.")
    return stored


def read_config(path: Path | None) -> "Config | None":
    if path is None:
        return None
    from streamgrade.grading.config import parse_config

    return read_yaml(path, parse_config)


def read_mapping(path: Path | None) -> "Mapping | None":
    if path is None:
        return None
    from streamgrade.intake.otlp.mapping import Mapping

    return read_yaml(path, Mapping.parse)


def read_yaml(path: Path, parse: Callable[[Any], T]) -> T:
    from streamgrade.events import yamltext

    try:
        return parse(yamltext.parse(path.read_bytes()))
    except yamltext.BadYamlError as error:
        where = f"{path}:{error.line}" if error.line else path
        raise StreamgradeError(f"{where}: {error}") from None
    except (StreamgradeError, ValueError) as error:
        raise StreamgradeError(f"{path}: {error}") from None


def require_matching(config: "Config", command: str) -> "MatchConfig":
    from streamgrade.grading.config import MatchConfig

    if not isinstance(config, MatchConfig):
        raise StreamgradeError(
            f"{command} needs the confidences of the match task, and this is {config.task}. "
            "To compare two configs, use `streamgrade replay --config FILE`."
        )
    return config
