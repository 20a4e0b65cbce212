"""Drift and collisions, for a terminal."""

from streamgrade.present.output import CAUTION, DANGER, FINE, HEADING, Screen
from streamgrade.present.report_frame import worst_first
from streamgrade.present.text import UNDEFINED, counted, listed, minute, money, percent
from streamgrade.replay.report import Report

_SHOWN_PAYMENTS = 5


def _points(change: float | None) -> str:
    return UNDEFINED if change is None else f"{change * 100:+.1f}"


def _moved(pair: Report) -> str:
    return f"{percent(pair['before'])} -> {percent(pair['after'])}"


def show_drift(screen: Screen, drift: Report) -> None:
    for name, period, trials in zip(
        ("Before", "After"), drift["periods"], drift["trials"], strict=True
    ):
        span = f"{minute(period['since'])} to {minute(period['until'])} UTC"
        screen.line(f"{name}: {counted(trials, 'trial')}, {span}", HEADING)
    screen.warn(drift["warnings"])
    if not all(drift["trials"]):
        screen.line("A period has no trials, so there is nothing to compare.", CAUTION)
        return
    screen.line()
    screen.table(
        ("", "before -> after", "points"),
        (
            (key.replace("_", " "), _moved(drift[key]), _points(drift[key]["change"]))
            for key in ("abstention", "invalid_output", "mean_confidence")
        ),
        "<>>",
    )
    screen.line()
    if shift := drift["confidence_shift"]:
        screen.line(
            f"Confidence moved most at {shift['threshold']:g}: the share of matches that reach it "
            f"changed by {_points(shift['change'])} points."
        )
    screen.line(f"The category mix moved by {percent(drift['category_mix_shift'])} of the traffic.")
    screen.heading("By category, the largest change in share first")
    screen.table(
        ("category", "trials", "share", "abstention", "mean confidence"),
        (
            (
                name,
                "{:,} -> {:,}".format(*f["trials"]),
                *(_moved(f[key]) for key in ("share", "abstention", "mean_confidence")),
            )
            for name, f in worst_first(drift, lambda f: -abs(f["share"]["change"]))
        ),
        "<>>>>",
    )


def show_collisions(screen: Screen, found: Report, limit: int | None) -> None:
    collisions, undecided = found["collisions"], found["undecided"]
    screen.warn(found["warnings"])
    if collisions:
        screen.line(
            f"Auto-applied matches together overpay {counted(len(collisions), 'invoice')}.", DANGER
        )
    elif not found["allocations"]:
        screen.line("There is no auto-applied match to check. See `streamgrade runs`.", CAUTION)
    elif not undecided:
        checked = counted(found["allocations"], "auto-applied allocation")
        screen.line(f"Among {checked}, no payments together overpay an invoice.", FINE)
    if undecided:
        invoices = counted(len(undecided), "invoice")
        screen.line(f"Several payments go to {invoices} whose balance no ledger gives.", CAUTION)
    if rows := list(map(_collision_row, (collisions + undecided)[:limit])):
        screen.line()
        screen.table(("invoice", "run", "open", "allocated", "overpaid", "cases"), rows, "<<>>><")


def _collision_row(invoice: Report) -> tuple[str, ...]:
    def amount(key: str) -> str:
        if invoice[key] is None:
            return "unknown"
        return (
            money(invoice[key], invoice["currency"]) if invoice["currency"] else f"{invoice[key]:,}"
        )

    cases = [payment["case"] for payment in invoice["payments"]]
    amounts = map(amount, ("open_minor", "allocated_minor", "overpaid_minor"))
    return invoice["invoice"], invoice["run"], *amounts, listed(cases, _SHOWN_PAYMENTS)
