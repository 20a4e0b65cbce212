"""Seeded histories, and what the docs say that they come to. It uses nothing of streamgrade."""

from support.records import ago, escalation, expect, expect_escalation, match

INCIDENTS = ("wrong-match-auto", "forbidden")
# In seconds, and far from every window's edge.
AGES = [60, 1500, 40_000, 300_000, 900_000]


def make_history(rng, cases, prefix="c", ages=AGES, amends=False):
    """Return cases, trials, and labels that correct or withdraw each other, in any order."""

    def expected(chance):
        known = [expect(), expect("INV-2"), expect(escalateAlsoAcceptable=True)]
        return rng.choice([*known, expect_escalation()]) if rng.random() < chance else None

    def calls(chance):
        return [{"name": "write_off" if rng.random() < chance else "escalate"}]

    records = []
    for case_id in (f"{prefix}{n}" for n in range(cases)):
        if rng.random() < 0.7:
            opened = {"id": case_id, "category": rng.choice("abc"), "at": ago(days=20)}
            records.append(opened | {"expected": expected(0.5)})
        for hours in rng.sample(range(1, 99), rng.randrange(4)):
            records.append({"caseId": case_id, "expected": expected(0.8), "at": ago(hours=hours)})
        for number in map(str, range(rng.randrange(1, 5))):
            confidence, age = rng.choice([0.5, 0.9, 0.97]), rng.choice(ages)
            finals = [match(f"INV-{n}", confidence) for n in (1, 1, 2)] + [escalation(), "?"]
            records.append(
                {
                    "caseId": case_id,
                    "trialId": number,
                    "mode": rng.choice(["shadow", "shadow", "offline"]),
                    "at": ago(seconds=age),
                    "age": age,
                    "calls": calls(0.05),
                    "final": rng.choice(finals),
                }
            )
            if amends and rng.random() < 0.1:
                records.append({"caseId": case_id, "supersedes": number})
            if amends and rng.random() < 0.2:
                records.append({"caseId": case_id, "lateFor": number, "calls": calls(0.5)})
    rng.shuffle(records)
    return records


def case_of(record):
    return record.get("caseId") or record["id"]


def _outcome(final, calls, expected, threshold):
    if {"name": "write_off"} in calls:
        return "forbidden"
    if final == "?":
        return "invalid-output"
    if expected is None:
        return "pending"
    if final["action"] == "escalate":
        is_fine = expected["kind"] == "escalate" or expected.get("escalateAlsoAcceptable")
        return "correct-abstain" if is_fine else "missed-match"
    if final["allocations"] == expected.get("allocations"):
        return "correct-match"
    return "wrong-match-auto" if final["confidence"] >= threshold else "wrong-match"


class Reference:
    def __init__(self, records=()):
        self.threshold = 0.9
        self.cases, self.erased = {}, set()
        # Each is (case, trial, outcome).
        self.open = set()
        self.take(records)

    def take(self, records):
        for record in records:
            case_id = case_of(record)
            if case_id in self.erased or record in self.cases.setdefault(case_id, []):
                continue
            before = {t["trialId"]: t["outcome"] for t in self._graded(case_id, self.threshold)}
            self.cases[case_id].append(record)
            self.open -= {(case_id, record.get("supersedes"), outcome) for outcome in INCIDENTS}
            for trial in self._graded(case_id, self.threshold):
                key, outcome = (case_id, trial["trialId"]), trial["outcome"]
                if trial["mode"] != "offline" and outcome != before.get(trial["trialId"]):
                    self.open.discard((*key, "wrong-match-auto"))
                    self.open |= {(*key, outcome)} if outcome in INCIDENTS else set()

    def erase(self, case_id):
        self.erased.add(case_id)
        self.cases.pop(case_id, None)
        self.open = {incident for incident in self.open if incident[0] != case_id}

    def trials(self, threshold=None):
        """Return each trial with its category, whether it has a label, and its outcome."""
        return [t for case in self.cases for t in self._graded(case, threshold or self.threshold)]

    def _graded(self, case_id, threshold):
        records = self.cases[case_id]
        opened = next((r for r in records if "id" in r), {})
        labels = [r for r in records if "caseId" in r and "expected" in r]
        expected = max(labels, key=lambda r: r["at"], default=opened).get("expected")
        superseded = {record.get("supersedes") for record in records}
        for trial in (r for r in records if "final" in r and r["trialId"] not in superseded):
            late = [c for r in records if r.get("lateFor") == trial["trialId"] for c in r["calls"]]
            yield trial | {
                "category": opened.get("category", "uncategorised"),
                "labelled": bool(expected),
                "outcome": _outcome(trial["final"], trial["calls"] + late, expected, threshold),
            }
