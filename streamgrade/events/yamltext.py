"""YAML as settings files hold it, within limits on its depth and on what its aliases repeat."""

from typing import Any, Literal

from ruamel.yaml import YAML, events

from streamgrade.errors import StreamgradeError

MAX_DEPTH = 50
MAX_REPEATED_CHARS = 1_000_000


class BadYamlError(StreamgradeError):
    def __init__(self, problem: object, mark: Any) -> None:
        super().__init__(f"not valid YAML in Unicode ({str(problem)[:300]}).")
        self.line: int | None = mark.line + 1 if mark else None


def parse(content: bytes, kind: Literal["safe", "base"] = "safe") -> Any:
    try:
        _check_size(content)
        return YAML(typ=kind).load(content)
    except BadYamlError:
        raise
    except Exception as error:  # A tag such as !!bool on a wrong value raises almost anything.
        problem = getattr(error, "problem", None) or error
        raise BadYamlError(problem, getattr(error, "problem_mark", None)) from None


def _check_size(content: bytes) -> None:
    """Ten lines of aliases can stand for gigabytes."""
    size = repeated = 0
    opened: list[tuple[str, int]] = []
    sizes: dict[str, int] = {}
    for event in YAML(typ="safe").parse(content):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, size))
            # An alias inside its own anchor would never end.
            sizes[event.anchor] = MAX_REPEATED_CHARS + 1
            size += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
            size += sizes[event.anchor]
        elif isinstance(event, events.AliasEvent):
            size += sizes.get(event.anchor, 0)
            repeated += sizes.get(event.anchor, 0)
        if len(opened) > MAX_DEPTH:
            raise BadYamlError(f"it is nested over {MAX_DEPTH} deep", event.start_mark)
        if repeated > MAX_REPEATED_CHARS:
            problem = f"its aliases repeat over {MAX_REPEATED_CHARS:,} characters"
            raise BadYamlError(problem, event.start_mark)
