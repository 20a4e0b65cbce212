"""PromQL that alerts and dashboards share.

It reads only what consumers export, so Grafana needs no recording rule in Prometheus.
"""

GROUP = "job, run, mode, category"

# An extractor's incidents name their field, as in wrong:total.
CRITICAL_FIELD = "(wrong|hallucinated):.+"
FORBIDDEN_LABEL = "forbidden:.+"
ANY_OUTCOME = ".+"

# Each rate is the first outcome's share of them all.
_FIELD_RATES = {
    "precision": ("correct", "wrong", "hallucinated"),
    "recall": ("correct", "wrong", "missing"),
    "hallucination": ("hallucinated", "abstain_ok"),
}

# A partition counts once, though two consumers may both report it for a moment.
SERVED_PARTITIONS = "count by (job) (max by (job, partition) (streamgrade_partition_served) == 1)"

# Has a sample for each job whose counts are complete right now.
COMPLETE = f"{SERVED_PARTITIONS} >= max by (job) (streamgrade_partitions)"

# The total is remembered for a day, so that this still answers when every consumer is gone.
UNSERVED_PARTITIONS = f"""(
  max by (job) (streamgrade_partitions)
  or max by (job) (last_over_time(streamgrade_partitions[1d]))
) - (
  {SERVED_PARTITIONS}
  or 0 * max by (job) (last_over_time(streamgrade_partitions[1d]))
)"""

# While no trial has ever been labelled, the oldest waiting trial starts the clock.
SECONDS_WITHOUT_LABELS = """clamp_min(
  time() - max by (job) (streamgrade_last_label_timestamp_seconds)
  < max by (job) (streamgrade_oldest_pending_age_seconds)
  or max by (job) (streamgrade_oldest_pending_age_seconds),
  0
)"""


def total(metric: str, *matchers: str, by: str = GROUP) -> str:
    """Add a metric up over the consumers, each of which has only its own partitions' share."""
    return f"sum by ({by}) (streamgrade_{metric}{{{', '.join(matchers)}}})"


def or_zero(count: str) -> str:
    """Give every group a value, though it has no series for an outcome that it never had."""
    groups = total("labelled_trials", 'window="all"')
    return f"({count}\n  or 0 * {groups})"


def of_task(metric: str, outcomes: str, *, of_plugins: bool) -> str:
    """Select the series of plug-ins, or of the built-in tasks, whose outcomes' names may clash."""
    return (
        f'streamgrade_{metric}{{outcome=~"{outcomes}"}} {"and" if of_plugins else "unless"} '
        'on (job, instance) streamgrade_grader_info{task=~".+:.+"}'
    )


def open_count(outcomes: str, *, of_plugins: bool) -> str:
    series = of_task("open_incidents", outcomes, of_plugins=of_plugins)
    return or_zero(f"sum by ({GROUP}) ({series})")


def grader_errors() -> str:
    """Count over all time: a late label can make the grader fail on a trial of any age."""
    return or_zero(total("trials", 'outcome="grader-error"'))


def auto_applied_labelled(*matchers: str, by: str = GROUP) -> str:
    return total("auto_applied_trials", 'outcome!="pending"', *matchers, by=by)


def precision(*matchers: str, by: str = GROUP) -> str:
    """Divide the sums: an average of the consumers' own ratios would weigh them wrongly."""
    correct = total("auto_applied_trials", 'outcome="correct-match"', *matchers, by=by)
    return f"{correct}\n/ ({auto_applied_labelled(*matchers, by=by)} > 0)"


def field_support(rate: str, *matchers: str, by: str) -> str:
    return total("field_outcomes", f'outcome=~"{"|".join(_FIELD_RATES[rate])}"', *matchers, by=by)


def field_rate(rate: str, *matchers: str, by: str) -> str:
    part = total("field_outcomes", f'outcome="{_FIELD_RATES[rate][0]}"', *matchers, by=by)
    return f"{part}\n/ ({field_support(rate, *matchers, by=by)} > 0)"


def field_cost_per_1000(*matchers: str, by: str) -> str:
    documents = total("field_documents", *matchers, by=by)
    return f"1000 * {total('field_cost', *matchers, by=by)}\n/ ({documents} > 0)"
