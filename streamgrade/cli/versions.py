"""What a store holds: `versions`, `runs` and `replays`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamgrade.cli.options import AsJson, StoreDir, read_grader
from streamgrade.errors import StreamgradeError
from streamgrade.events.times import format_time
from streamgrade.present.output import Screen, print_json, say_warnings
from streamgrade.present.text import listed, minute
from streamgrade.store.root import DEFAULT_STORE


def versions(
    pair: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OLD] [NEW]", help="Versions or config files; OLD is the live one."
        ),
    ] = None,
    store: StoreDir = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """List the store's grader versions, or show how two configs differ."""
    from streamgrade.grading.config import config_differences
    from streamgrade.store.directory import Store

    if pair:
        _show_differences(pair, store, as_json)
        return
    opened = Store(store)
    live, live_config = opened.live_version()
    configs = {name: opened.config_of(name) for name in opened.versions()} | {live: live_config}
    if as_json:
        dumped = {name: config.model_dump(exclude_none=True) for name, config in configs.items()}
        print_json([{"version": n, "live": n == live, "config": c} for n, c in dumped.items()])
        return
    rows = []
    for name, config in configs.items():
        differences = config_differences(live_config, config)
        summary = ", ".join(f"{key} {_shown(new)}" for key, _, new in differences[:4])
        summary += ", ..." * (len(differences) > 4)
        rows.append((name, config.task, "live" if name == live else summary or "rules or source"))
    Screen().table(("version", "task", "how it differs from the live one"), rows, "<<<")


def _show_differences(pair: list[str], store: Path, as_json: bool) -> None:
    from streamgrade.grading.config import config_differences
    from streamgrade.store.directory import Store

    if len(pair) > 2:
        raise StreamgradeError("Name one version or config file, or two.")
    configs: list[Any] = [
        read_grader(store, Path(name), None)
        if Path(name).is_file()
        else read_grader(store, None, name)
        for name in pair
    ]
    differences = config_differences(
        *configs if len(pair) == 2 else (Store(store).live_version()[1], configs[0])
    )
    if as_json:
        print_json([{"key": key, "old": old, "new": new} for key, old, new in differences])
    elif differences:
        rows = [(key, _shown(old), _shown(new)) for key, old, new in differences]
        Screen().table(("key", "old", "new"), rows, "<<<")
    else:
        print("The configs are the same.")


def _shown(value: Any) -> str:
    from streamgrade.events.problems import quote

    return "absent" if value is None else quote(value, 200)


def runs(store: StoreDir = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """List the store's runs, the latest first."""
    from streamgrade.analysis.trials import MODE, RUN
    from streamgrade.replay.reading import open_workspace
    from streamgrade.replay.regrade import live_grades
    from streamgrade.replay.scope import Selection
    from streamgrade.store.directory import Store

    with open_workspace(Store(store)) as workspace:
        graded = live_grades(workspace, Selection())
    say_warnings(graded.gaps.warnings())
    found: list[dict[str, Any]] = [
        {
            "run": name,
            "modes": trials.values_of("group", MODE),
            "trials": len(trials),
            "labelled_trials": int(trials["labelled"].sum()),
            "first_trial_at": format_time(int(trials["at"].min())),
            "last_trial_at": format_time(int(trials["at"].max())),
            "versions": trials.versions(),
        }
        for name, trials in sorted(graded.trials.split_by(RUN), key=lambda run: -run[1]["at"].max())
    ]
    if as_json:
        print_json(found)
        return
    Screen().table(
        ("run", "mode", "model", "trials", "labelled", "from (UTC)", "to"),
        (
            (
                *(r["run"], listed(r["modes"]), listed(r["versions"]["model"])),
                *(f"{r[key]:,}" for key in ("trials", "labelled_trials")),
                *(minute(r[key]) for key in ("first_trial_at", "last_trial_at")),
            )
            for r in found
        ),
        "<<<>><<",
    )


def replays(
    store: StoreDir = DEFAULT_STORE,
    drop: Annotated[str | None, typer.Option(metavar="NAME", help="Delete this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the replays that were kept with --name, or drop one."""
    from streamgrade.replay.saved import SavedReplay, saved_replays
    from streamgrade.store.directory import Store

    if drop:
        SavedReplay(Store(store), drop).drop()
        print(f"Dropped {drop}.")
        return
    found: list[dict[str, Any]] = [
        {
            "name": saved.name,
            "version": plan.version,
            "created_at": format_time(plan.created_at),
            "done": plan.is_done,
            "options": plan.asked,
        }
        for saved in saved_replays(Store(store))
        if (plan := saved.plan())
    ]
    if as_json:
        print_json(found)
    elif not found:
        print("No replay is kept. `streamgrade replay --name NAME` keeps one.")
    else:
        Screen().table(
            ("name", "version", "made (UTC)", "state", "options"),
            (
                (
                    *(r["name"], r["version"], minute(r["created_at"])),
                    "done" if r["done"] else "unfinished",
                    " ".join(f"--{option} {value}" for option, value in r["options"].items()),
                )
                for r in found
            ),
            "<<<<<",
        )
