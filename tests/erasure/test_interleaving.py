import random
from contextlib import closing

import pytest

from streamgrade.erasure import upkeep
from streamgrade.erasure.announcing import announce, erasures
from streamgrade.grading.config import parse_config
from streamgrade.store import log_erasing
from streamgrade.store.directory import Store
from streamgrade.stream import batch, consumer
from streamgrade.stream.feeds import EmbeddedFeed
from support.erasing import files_with, secret_records
from support.records import label, match, trace


@pytest.mark.parametrize("seed", range(4))
def test_erasure_during_a_backlog_and_a_switch_needs_no_rebuild(cli, monkeypatch, caplog, seed):
    chance = random.Random(seed)
    secrets = [f"{letter}-quokka" for letter in "adgz"]
    records = [record for case_id in secrets for record in secret_records(case_id)]
    for name in "bcefh":
        records += [trace(name, final=match("INV-9")), label(name)]
    chance.shuffle(records)
    cli.feed(*records[:12])
    cli.ingest(*records[12:])
    for module, name, value in (
        (batch, "_MOST_EVENTS", 2),
        (log_erasing, "_SLICE_CASES", 2),
        (upkeep, "_WORK_SECONDS", 0),
        (upkeep, "_LOOK_SECONDS", 0),
        (consumer, "_IDLE_SECONDS", 0),
    ):
        monkeypatch.setattr(module, name, value)
    store, config = Store(cli.store), parse_config({"threshold": 0.5})
    with (
        closing(consumer.Consumer(store, config, EmbeddedFeed())) as running,
        closing(upkeep.Upkeep(running, None)) as chores,
    ):
        running.step()
        while secrets or running.backlog or not (running.is_caught_up and chores.is_done()):
            chance.choice([running.step, chores.step])()
            if secrets and chance.random() < 0.3:
                announce(store, None, erasures([secrets.pop(chance.randrange(len(secrets)))]))
        running.step()
        assert chores.problem is None
    assert "rebuilding" not in caplog.text
    assert store.live_version()[1] == config
    assert files_with(cli.store) == []
    assert cli.outcomes() == {"wrong-match-auto": 5}
    assert sorted(incident["case"] for incident in cli.json("incidents")) == list("bcefh")
