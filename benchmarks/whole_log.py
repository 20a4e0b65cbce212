"""The commands that read or change a whole log."""

import shutil
from importlib.resources import files

from benchmarks.harness import Settings, graded_week, show_timing, timed, write_week
from streamgrade.demo.traffic import CASE_PREFIX

_STARTER_CASES = str(files("streamgrade.harness") / "starter" / "cases")


def run(settings: Settings) -> None:
    for trials in settings.sizes:
        folder = settings.folder / "whole-log"
        # A copy, since the last commands change it.
        store = ("--store", shutil.copytree(graded_week(settings, trials), folder / "store"))
        week, records = write_week(settings, trials)
        show_timing("grade", trials, timed("grade", week), records, "records")
        for what, command in {
            "replay, from the log alone": ("replay",),
            "collisions": ("collisions",),
            "verify": ("verify",),
            "export --grades": ("export", "--grades", folder / "grades.parquet"),
            "export --events": ("export", "--events", folder / "backup"),
            "curate": ("curate", "--cases", _STARTER_CASES),
            "audit": ("audit", "--size", 200, "--out", folder / "audit.csv"),
            "erase": ("erase", "--case", f"{CASE_PREFIX}000002"),
        }.items():
            show_timing(what, trials, timed(*command, *store))
        shutil.rmtree(folder)
