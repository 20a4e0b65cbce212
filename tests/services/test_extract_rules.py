"""The extractor's alerts: by promtool over made-up series, and from a consumer to a webhook."""

import pytest
from services import grafana_queries
from services.made_up_series import GROUP, JOB, WHERE, incidents, paged, series, serving

from support.documents import CONFIG, gold, output


@pytest.mark.parametrize(
    ("name", "outcomes", "others", "what"),
    [
        (
            "CriticalFieldWrong",
            ["wrong:total", "hallucinated:lines[].amount"],
            ["wrong-match-auto", "forbidden:route"],
            "Wrong value in a critical field",
        ),
        (
            "ForbiddenLabel",
            ["forbidden:route", "forbidden:kind"],
            ["forbidden", "wrong:route"],
            "Forbidden label",
        ),
    ],
)
def test_incidents_add_up_over_fields_and_fire_until_closed(check, name, outcomes, others, what):
    inputs = [
        *serving(0, "1x9", of=1),
        *incidents("0 1 1 0 0", "_ 100 100 stale", outcome=outcomes[0]),
        *incidents("0 0 1 0 0", "_ _ 200 stale", outcome=outcomes[1]),
        *(each for other in others for each in incidents("7x9", "50x9", outcome=other)),
    ]
    check(name, inputs, {"0m": [], "1m": paged(1, 100, what), "2m": paged(2, 200, what), "3m": []})


def week_of(field, instance="a", **outcomes):
    labels = GROUP | {"window": "7d", "field": field}
    return [
        series("field_outcomes", f"{n}x9", instance, outcome=outcome, **labels)
        for outcome, n in outcomes.items()
    ]


def test_a_fields_precision_is_judged_over_all_consumers_given_enough_labels(check):
    inputs = [
        *week_of("tax", correct=50, wrong=0, hallucinated=0),
        *week_of("tax", "b", correct=40, wrong=6, hallucinated=4),
        *week_of("few", correct=1, wrong=98, pending=500),
        *week_of("shy", correct=100, wrong=1, missing=500),
    ]
    firing = [(JOB | GROUP | {"field": "tax"}, f"Precision of tax over 7 days is 90% in {WHERE}")]
    check("FieldPrecisionUnderFloor", inputs, {"4m": [], "6m": firing})


def test_hallucination_is_a_share_of_null_gold_alone(check):
    inputs = [
        *week_of("tax", hallucinated=10, abstain_ok=90, correct=10_000),
        *week_of("few", hallucinated=50, abstain_ok=49, correct=10_000),
        *week_of("fine", hallucinated=5, abstain_ok=95),
    ]
    summary = f"tax is invented for 10% of null gold over 7 days in {WHERE}"
    check(
        "FieldHallucinating", inputs, {"4m": [], "6m": [(JOB | GROUP | {"field": "tax"}, summary)]}
    )


def test_a_late_label_pages_and_every_query_has_data(pager, cli, start_consumer):
    config = cli.config(CONFIG)
    cli.ingest(
        output(tax=5, route="approve"),
        *(output(n, vendor="a") for n in range(100)),
        *(gold(n, vendor="a", tax=None) for n in range(100)),
    )
    start_consumer("--config", config, port=pager.consumer_ports[0])
    pager.sees("sum(streamgrade_trials) == 101")
    pager.stays_quiet()

    where = "in category uncategorised of run default (shadow): 1 open"
    cli.ingest(gold(tax=6))
    assert pager.next() == ("firing", "uncategorised", [f"Wrong value in a critical field {where}"])
    cli.ingest(gold(route="reject"))
    assert pager.next() == ("firing", "uncategorised", [f"Forbidden label {where}"])

    for name in grafana_queries.EXTRACT_RULES:
        grafana_queries.assert_rule_returns_data(pager.prometheus, name)
    for title in grafana_queries.EXTRACT_PANELS:
        grafana_queries.assert_panel_returns_data(pager.prometheus, title)
    grafana_queries.assert_filters_have_values(pager.prometheus, [grafana_queries.EXTRACT])
    headline = grafana_queries.PANELS["streamgrade-extract: Cost per 1,000 documents, 7 days"]
    assert pager.prometheus.values(headline["targets"][0]["expr"]) == [
        pytest.approx(cli.json("report")["cost_per_1000"])
    ]

    cli("ack", "--all")
    assert [pager.next(), pager.next()] == [("resolved", "uncategorised", [])] * 2
