"""Asking the consumer that is running to switch to a new config."""

import time
from collections.abc import Sized
from contextlib import closing

from streamgrade.errors import StreamgradeError
from streamgrade.grading.config import Config, version_of
from streamgrade.progress import progress_bar
from streamgrade.store.directory import Store
from streamgrade.store.view import View
from streamgrade.stream.consumer import can_switch_in_place
from streamgrade.stream.waiting import has_consumer


def switch_running_consumer(store: Store, config: Config, stop_requests: Sized) -> bool:
    """Return once it has switched. Return False if there is none, or nothing to ask of it."""
    live, live_config = store.live_version()
    is_new = version_of(config) != live and can_switch_in_place(live_config, config)
    if not (is_new and has_consumer(store, 0)):
        return False
    version = store.add_version(config)
    with closing(store.open_log()) as log, progress_bar("Building", "events", log.end()) as bar:
        while store.live_version()[0] != version:
            if stop_requests:
                raise StreamgradeError("Stopped waiting. The running consumer goes on switching.")
            if not has_consumer(store, 0):
                return False
            if store.settings().get("wanted_version") != version:
                store.update_settings(wanted_version=version)
            if view := View.open(store.view_path(version, 0), config, log):
                with closing(view):
                    bar.update(view.progress().position - bar.n)
            time.sleep(0.2)
    return True
