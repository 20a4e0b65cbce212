"""The records in a request's body. All of them are checked before any is stored."""

import hashlib
import re
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamgrade.errors import StreamgradeError
from streamgrade.events.codec import Entry
from streamgrade.intake.converting import (
    Census,
    Chunk,
    Results,
    chunked,
    convert_here,
    entry_batches,
)
from streamgrade.intake.files import BrokenFileError, read_records
from streamgrade.intake.records import TRACE, Defaults
from streamgrade.intake.sources import Source
from streamgrade.intake.survey import Survey

MAX_POSTED_RECORDS = 50_000
MAX_PROBLEMS = 100

_NO_TRIAL_ID = "trialId is missing; over HTTP a trace needs one, so that a retry counts once"
_NOT_TEXT = "not UTF-8 text; if it is gzip, send Content-Encoding: gzip"
_FIELD = re.compile(r"([\w.\[\]]+) is ")


class Problem(NamedTuple):
    reason: str
    line: int
    # From 1, since an array may be all on one line. None if the body can't be split into records.
    record: int | None = None

    @property
    def field(self) -> str | None:
        found = _FIELD.match(self.reason)
        return found[1] if found else None


class BadRecordsError(Exception):
    def __init__(self, *problems: Problem) -> None:
        self.problems = problems


class TooManyRecordsError(Exception):
    pass


@dataclass
class _Body(Source):
    content: bytes = b""

    def open(self) -> BufferedReader:
        return BufferedReader(BytesIO(self.content), 64 * 1024)


def read_posted(body: bytes, defaults: Defaults, request_key: str = "") -> list[Entry]:
    """Return the body's events. `request_key` tells apart two requests with the same records."""
    records = _split(body)
    survey = Survey()
    survey.add(records)
    source_id = survey.digest
    if request_key:
        source_id = hashlib.sha256(source_id + request_key.encode()).digest()
    inferred = min(survey.set_versions) if len(survey.set_versions) == 1 else ""
    defaults = replace(defaults, source_id=source_id, inferred_set_version=inferred)

    converted: list[tuple[Chunk, Results]] = []
    problems: list[Problem] = []
    checked = 0
    for chunk, results in convert_here(chunked(records), defaults):
        for number, result in enumerate(results, checked):
            if isinstance(result, str):
                problems.append(Problem(result, records[number][0], number + 1))
            elif result.kind == TRACE and result.content_id is not None:
                problems.append(Problem(_NO_TRIAL_ID, records[number][0], number + 1))
        if len(problems) >= MAX_PROBLEMS:
            break
        converted.append((chunk, results))
        checked += len(chunk)
    if problems:
        raise BadRecordsError(*problems[:MAX_PROBLEMS])
    batches = entry_batches(converted, defaults, lambda *_: None, Census())
    return [entry for batch in batches for entry in batch]


def _split(body: bytes) -> Chunk:
    try:
        body.decode()
        source = _Body("the body", Path(), "utf-8", content=body)
        records = list(islice(read_records(source), MAX_POSTED_RECORDS + 1))
    except UnicodeDecodeError as error:
        raise BadRecordsError(Problem(_NOT_TEXT, body.count(b"\n", 0, error.start) + 1)) from None
    except BrokenFileError as error:
        raise BadRecordsError(Problem(error.reason.replace("file", "body"), error.line)) from None
    except StreamgradeError:  # An archive whose bytes happen to be UTF-8.
        raise BadRecordsError(Problem(_NOT_TEXT, 1)) from None
    if len(records) > MAX_POSTED_RECORDS:
        raise TooManyRecordsError
    return records
