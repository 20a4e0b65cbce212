"""A real entity matcher's 4,398 decisions (Ditto on the WDC products set), recast as payments."""

from support.records import shared_data

AT_099 = {
    "correct-match": 1058,
    "correct-abstain": 2798,
    "missed-match": 140,
    "wrong-match": 332,
    "wrong-match-auto": 70,
}
AT_09 = AT_099 | {"wrong-match": 154, "wrong-match-auto": 248}


def test_ditto_gives_its_counts_in_metrics_then_in_a_replay(cli, start_consumer):
    ditto = shared_data("ditto")
    cli("ingest", ditto / "traces.jsonl", ditto / "cases.jsonl")
    consumer = start_consumer("--config", cli.config("threshold: 0.99"))
    metrics = consumer.metrics_when(lambda m: m.sum("trials"))
    assert metrics.by("outcome", "trials") == AT_099
    assert metrics.sum("open_incidents") == 70

    assert cli.outcomes("replay", "--threshold", "0.9") == AT_09
    assert cli.json("replay", "--threshold", "0.9")["flips"] == [
        {"from": "wrong-match", "to": "wrong-match-auto", "trials": 178}
    ]
    assert consumer.metrics().by("outcome", "trials") == cli.outcomes() == AT_099
    assert consumer.metrics().sum("open_incidents") == 70


def test_ditto_gives_its_counts_without_a_store(cli):
    ditto = shared_data("ditto")
    assert cli.outcomes("grade", ditto / "cases.jsonl", ditto / "traces.jsonl") == AT_09
    assert not cli.store.exists()
