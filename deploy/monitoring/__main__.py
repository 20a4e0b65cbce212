"""Write the Prometheus rules, the Grafana rules and the dashboards from their definitions."""

import argparse
import io
import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from deploy.monitoring import grafana, prometheus
from deploy.monitoring.alerts import GROUPS
from deploy.monitoring.dashboards import DASHBOARDS

_NOTICE = "Generated from deploy/monitoring by `make monitoring`. Make changes there."


def files() -> dict[str, str]:
    """Return each file's text, by its path under deploy/."""
    return {
        "prometheus/rules.yml": _yaml(prometheus.rule_file(GROUPS)),
        "grafana/provisioning/alerting/rules.yml": _yaml(grafana.rule_file(GROUPS)),
        **{
            f"grafana/dashboards/{board['uid']}.json": json.dumps(board, indent=2) + "\n"
            for board in DASHBOARDS
        },
    }


def _yaml(content: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.indent(sequence=4, offset=2)
    yaml.dump(_readable(content), text)
    return f"# {_NOTICE}\n{text.getvalue()}"


def _readable(value: Any) -> Any:
    """Copy the value, so that YAML uses no aliases, and keep a long query on its own lines."""
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_readable(item) for item in value]
    return LiteralScalarString(value) if isinstance(value, str) and "\n" in value else value


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.monitoring", description=__doc__)
    parser.add_argument(
        "--into", type=Path, default=Path(__file__).parents[1], help="default: deploy/"
    )
    folder = parser.parse_args().into
    for name, text in files().items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        except OSError as error:
            parser.exit(2, f"Can't write {path} ({error.strerror}). Pass another --into.\n")
        print(path)


if __name__ == "__main__":
    main()
