"""Two runs as pairs on the same cases: whether they are alike, and which cases flipped."""

from typing import Any, NamedTuple

from streamgrade.analysis.gates.runs import CaseResult, RunSummary
from streamgrade.events import jsontext

# A gate tests a change in any of these. A ranking allows only the first two.
CHANGEABLE = ("prompt_version", "model", "tool_schema_version", "threshold")

Pairs = dict[str, tuple[CaseResult, CaseResult]]


class Flips(NamedTuple):
    bad: list[str]
    good: list[str]
    pairs: int

    @property
    def p_value(self) -> float:
        """Of McNemar's exact test, two-sided."""
        from scipy.special import bdtr

        flipped = len(self.bad) + len(self.good)
        return min(1.0, 2 * float(bdtr(min(len(self.bad), len(self.good)), flipped, 0.5)))

    def as_json(self, run: RunSummary) -> dict[str, Any]:
        return {
            "pairs": self.pairs,
            "bad": len(self.bad),
            "good": len(self.good),
            "p_value": self.p_value if self.pairs else None,
            "bad_cases": run.nameable(self.bad),
            "good_cases": run.nameable(self.good),
        }


def paired(old: RunSummary, new: RunSummary) -> Pairs:
    return {i: (old.cases[i], case) for i, case in new.cases.items() if i in old.cases}


def flips_of(pairs: Pairs, field: str | None = None) -> Flips:
    """A case flips when fewer or more of its trials pass. It counts once, as they are related."""
    changes = {
        case_id: new.passes(field) - old.passes(field)
        for case_id, (old, new) in pairs.items()
        if _is_graded(old, field) and _is_graded(new, field)
    }
    bad, good = ([i for i, change in changes.items() if change * side > 0] for side in (-1, 1))
    return Flips(bad, good, len(changes))


def _is_graded(case: CaseResult, field: str | None) -> bool:
    if field is not None:
        return not case.ungraded.get(field)
    return not (case.has("pending") or case.has("bad_label"))


def changes(old: RunSummary, new: RunSummary, keys: tuple[str, ...]) -> list[str]:
    return [
        f"{name} ({_shown(before)} against {_shown(after)})"
        for key in keys
        for name, before, after in _labels(old, new, key)
        if before != after
    ]


def _labels(old: RunSummary, new: RunSummary, key: str) -> list[tuple[str, list[Any], list[Any]]]:
    before, after = old.versions.get(key, []), new.versions.get(key, [])
    shared = sorted(old.thresholds.keys() & new.thresholds.keys())
    # Two runs can have the same few thresholds, and give them to different categories.
    if key == "threshold" and shared and max(len(before), len(after)) > 1:
        return [(f"threshold of {c}", old.thresholds[c], new.thresholds[c]) for c in shared]
    return [(key.replace("_", " "), before, after)]


def _shown(values: list[Any]) -> str:
    return ", ".join("none" if value is None else jsontext.dump(value) for value in values)


def rules_differ(old: RunSummary, new: RunSummary) -> bool:
    """Whether the two were graded differently. Costs are applied afresh, so they may differ."""
    return _rules(old.config) != _rules(new.config)


def _rules(config: dict[str, Any]) -> dict[str, Any]:
    told_apart = ("costs", "threshold", "thresholds")
    rules = {key: value for key, value in config.items() if key not in told_apart}
    return rules | {
        "fields": {n: field | {"costs": 0} for n, field in rules.get("fields", {}).items()}
    }


def differences(old: RunSummary, new: RunSummary) -> list[str]:
    """Name what makes two runs unlike, so that no difference between them means anything."""
    if old.task != new.task:
        return [f"task ({old.task} against {new.task})"]
    found = changes(old, new, ("set_version",))
    if new.task == "extract" and rules_differ(old, new):
        return [*found, "the config's fields or normalisers"]
    pairs = paired(old, new)
    if not pairs:
        return [*found, "cases (they share none)"]
    for what, key in (("fixtures", "ledger"), ("labels", "label"), ("trials per case", "trials")):
        if count := sum(getattr(a, key) != getattr(b, key) for a, b in pairs.values()):
            found.append(f"{what} (in {count:,} of {len(pairs):,} cases)")
    return found
