"""The metrics of the extract task."""

from collections.abc import Iterator

from prometheus_client import Metric

from streamgrade.analysis.field_counts import FieldCounts, cost_per_1000
from streamgrade.grading.extract import rules
from streamgrade.grading.extract.config import ExtractConfig
from streamgrade.grading.extract.grader import BLOCK, DOCUMENTS
from streamgrade.stream.metrics.families import WINDOWED, gauge, trial_metrics
from streamgrade.stream.metrics.scrape import Scrape

_PER_FIELD = (*WINDOWED, "field")


def extract_metrics(scrape: Scrape, config: ExtractConfig) -> Iterator[Metric]:
    tallies = scrape.by_window()
    yield from trial_metrics(
        {
            key: {name: tally[code] for code, name in enumerate(rules.DOCUMENT_OUTCOMES)}
            for key, tally in tallies.items()
        },
        {key: tally[DOCUMENTS] for key, tally in tallies.items()},
    )
    fields = {
        (*key, name): FieldCounts(
            {outcome: tally[block * BLOCK + code] for code, outcome in enumerate(rules.OUTCOMES)},
            tally[block * BLOCK + DOCUMENTS],
            field.costs,
        )
        for key, tally in tallies.items()
        for block, (name, field) in enumerate(config.fields.items(), 1)
    }
    yield gauge(
        "field_outcomes",
        "A field's values, by outcome: one for each document, or for each line item.",
        (*_PER_FIELD, "outcome"),
        (((*key, name), n) for key, c in fields.items() for name, n in c.outcomes.items()),
    )
    yield gauge(
        "field_documents",
        "Documents in which the field is graded.",
        _PER_FIELD,
        ((key, c.documents) for key, c in fields.items()),
    )
    yield gauge(
        "field_cost",
        "The config's cost of the field's mistakes.",
        _PER_FIELD,
        ((key, c.cost) for key, c in fields.items()),
    )
    for rate in ("precision", "recall", "hallucination_rate"):
        yield gauge(
            f"field_{rate}",
            f"The field's {rate.replace('_', ' ')}; absent while it is undefined.",
            _PER_FIELD,
            ((key, c.rate(rate)) for key, c in fields.items()),
        )
    yield gauge(
        "cost_per_1000",
        "The cost of mistakes in 1,000 documents; absent while no field is graded.",
        WINDOWED,
        ((key, cost_per_1000(fields[*key, name] for name in config.fields)) for key in tallies),
    )
