"""Looking into a store."""


def events_of(cli, kind, case_id="c"):
    return [event for event in cli.json("show", case_id)["events"] if event["kind"] == kind]


def open_cases(cli, *options):
    return sorted(incident["case"] for incident in cli.json("incidents", *options))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
