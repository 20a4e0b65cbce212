import shutil

import pytest
from faults.disk import Disk

from streamgrade.erasure import upkeep
from streamgrade.stream import consumer

pytest.register_assert_rewrite("faults.checks", "faults.world")


@pytest.fixture
def disk(monkeypatch):
    for module, name in ((upkeep, "_LOOK_SECONDS"), (consumer, "_IDLE_SECONDS")):
        monkeypatch.setattr(module, name, 0)
    with Disk() as hooked:
        yield hooked


@pytest.fixture
def root(cli):
    """The `cli` fixture's store. It is deleted afterwards, since there may be a thousand."""
    yield cli.store
    shutil.rmtree(cli.store, ignore_errors=True)
