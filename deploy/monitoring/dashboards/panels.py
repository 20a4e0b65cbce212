"""Building blocks for Grafana's dashboard JSON."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from deploy.monitoring import settings
from deploy.monitoring.alert import PanelLink

Json = dict[str, Any]
DATASOURCE = {"type": "prometheus", "uid": settings.DATASOURCE_UID}
_GRID_WIDTH = 24
_HEIGHTS = {"stat": 4}
_LAST = {"calcs": ["lastNotNull"], "fields": "", "values": False}
NO_LIMITS = {"mode": "absolute", "steps": [{"color": "blue", "value": None}]}


def panel_id(title: str) -> int:
    """Derive the id from the title, so that links from alerts survive a change of layout."""
    return zlib.crc32(title.encode()) % 1_000_000


def link_to(board: Json, title: str) -> PanelLink:
    if title not in (panel["title"] for panel in board["panels"]):
        raise LookupError(f"The dashboard {board['uid']} has no panel {title!r}.")
    return PanelLink(board["uid"], title)


def bad_from(value: float) -> Json:
    return _steps("green", value, "red")


def bad_under(value: float) -> Json:
    return _steps("red", value, "green")


def _steps(below: str, value: float, above: str) -> Json:
    steps = [{"color": below, "value": None}, {"color": above, "value": value}]
    return {"mode": "absolute", "steps": steps}


def _panel(kind: str, title: str, meaning: str, queries: Sequence[Json], **defaults: Any) -> Json:
    return {
        "id": panel_id(title),
        "type": kind,
        "title": title,
        "description": meaning,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": chr(ord("A") + number), "datasource": DATASOURCE, **query}
            for number, query in enumerate(queries)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def _now(query: str, **more: str) -> Json:
    return {"expr": query, "instant": True, "range": False, **more}


def stat(title: str, meaning: str, query: str, limits: Json, unit: str = "none") -> Json:
    # Missing data must not look like good news.
    unknown = {"match": "null+nan", "result": {"text": "unknown", "color": "orange"}}
    mappings = [{"type": "special", "options": unknown}]
    panel = _panel(
        "stat", title, meaning, [_now(query)], unit=unit, thresholds=limits, mappings=mappings
    )
    options = {"colorMode": "background", "graphMode": "none", "reduceOptions": _LAST}
    return panel | {"options": options}


def shares(title: str, meaning: str, query: str, label: str, limits: Json) -> Json:
    """A bar from 0 to 100% for each value of the label."""
    queries = [_now(query, legendFormat=f"{{{{{label}}}}}")]
    panel = _panel("bargauge", title, meaning, queries, unit="percentunit", thresholds=limits)
    # Without a display name, Grafana leaves a lone bar unnamed.
    name = f"${{__field.labels.{label}}}"
    panel["fieldConfig"]["defaults"] |= {"displayName": name, "decimals": 1, "min": 0, "max": 1}
    options = {"orientation": "horizontal", "displayMode": "basic", "reduceOptions": _LAST}
    return panel | {"options": options}


def graph(title: str, meaning: str, query: str, legend: str, unit: str = "none") -> Json:
    queries = [{"expr": query, "legendFormat": legend, "instant": False, "range": True}]
    panel = _panel("timeseries", title, meaning, queries, unit=unit, min=0)
    legend_options = {"showLegend": True, "displayMode": "list", "placement": "bottom"}
    return panel | {"options": {"legend": legend_options, "tooltip": {"mode": "multi"}}}


def table(title: str, meaning: str, columns: Mapping[str, tuple[str, str]], empty: str) -> Json:
    """One row for each set of labels. `columns` maps a heading to its query and its unit."""
    queries = [_now(query, format="table") for query, _ in columns.values()]
    panel = _panel("table", title, meaning, queries, noValue=empty)
    for target, (heading, (_, unit)) in zip(panel["targets"], columns.items(), strict=True):
        field = f"Value #{target['refId']}" if len(columns) > 1 else "Value"
        panel["fieldConfig"]["overrides"].append(
            {
                "matcher": {"id": "byName", "options": field},
                "properties": [
                    {"id": "displayName", "value": heading},
                    {"id": "unit", "value": unit},
                ],
            }
        )
    transformations = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}}},
    ]
    return panel | {"options": {"showHeader": True}, "transformations": transformations}


def firing_alerts() -> Json:
    states = {"firing": True, "pending": True, "error": True, "noData": False, "normal": False}
    return {
        "id": panel_id("Alerts"),
        "type": "alertlist",
        "title": "Alerts",
        "description": "What fires or is about to, and since when. The filters don't apply.",
        "options": {
            "datasource": "-- Grafana --",
            "alertInstanceLabelFilter": '{app="streamgrade"}',
            "stateFilter": states | {"recovering": True},
            "viewMode": "list",
            "groupMode": "default",
            "maxItems": 20,
            "sortOrder": 3,  # By importance.
        },
    }


def variable(label: str, metric: str) -> Json:
    """A filter, to use as `label=~"$label"`. Grafana escapes the values of a multi-value one."""
    return {
        "name": label,
        "type": "query",
        "datasource": DATASOURCE,
        "query": f"label_values({metric}, {label})",
        "refresh": 2,  # When the time range changes.
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def dashboard(
    uid: str, title: str, variables: Sequence[Json], rows: Mapping[str, Sequence[Sequence[Json]]]
) -> Json:
    """Lay panels out: under each heading come lines of panels that share the width."""
    placed: list[Json] = []
    top = 0
    for heading, lines in rows.items():
        row = {"id": panel_id(heading), "type": "row", "title": heading, "collapsed": False}
        placed.append(row | {"gridPos": {"x": 0, "y": top, "w": _GRID_WIDTH, "h": 1}, "panels": []})
        top += 1
        for line in lines:
            width = _GRID_WIDTH // len(line)
            height = max(_HEIGHTS.get(panel["type"], 8) for panel in line)
            for number, panel in enumerate(line):
                position = {"x": number * width, "y": top, "w": width, "h": height}
                placed.append(panel | {"gridPos": position})
            top += height
    return {
        "uid": uid,
        "title": title,
        "tags": ["streamgrade"],
        "schemaVersion": 39,
        "editable": False,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "links": [{"type": "dashboards", "title": "streamgrade", "tags": ["streamgrade"]}],
        "templating": {"list": list(variables)},
        "panels": placed,
    }
