"""Alerts on streamgrade itself, for every task. While one fires, an incident could go unseen."""

from deploy.monitoring import settings
from deploy.monitoring.alert import Alert
from deploy.monitoring.dashboards.pipeline import link
from deploy.monitoring.queries import SECONDS_WITHOUT_LABELS, UNSERVED_PARTITIONS

_UP = f'up{{job=~"{settings.JOBS}"}}'
_CONSUMER = "Consumer {{ .Labels.instance }} of {{ .Labels.job }}"
_NEWEST_LETTER = "streamgrade_newest_dead_letter_timestamp_seconds"
_EACH = "max by (job, partition)"

ALERTS = [
    Alert(
        name="MetricsMissing",
        severity="critical",
        measure=f"count({_UP}) or vector(0)",
        fires_when="<",
        threshold=1,
        summary="No streamgrade consumer is monitored, so no other alert can fire",
        action="Check that Prometheus answers, and that it has a job with targets whose name "
        f"matches {settings.JOBS}",
        panel=link("Consumers that answer"),
        for_minutes=2,
        fires_when_blind=True,
    ),
    Alert(
        name="ConsumerDown",
        severity="critical",
        measure=f"min by (job, instance) ({_UP})",
        fires_when="<",
        threshold=1,
        summary=f"{_CONSUMER} does not answer",
        action="Read the last lines of its log, which name the cause if it stopped itself, and "
        "start it again. Incidents from the meantime page once it has caught up.",
        panel=link("Consumers that answer"),
        for_minutes=2,
    ),
    Alert(
        name="BrokerUnreachable",
        severity="critical",
        measure="min by (job, instance) (streamgrade_broker_up)",
        fires_when="<",
        threshold=1,
        summary=f"{_CONSUMER} can't reach Kafka",
        action="Check the brokers, the network and the consumer's credentials. The consumer "
        "carries on by itself once Kafka answers.",
        panel=link("Consumers that reach Kafka"),
        for_minutes=2,
    ),
    Alert(
        name="RegistryUnreachable",
        severity="critical",
        measure="min by (job, instance) (streamgrade_registry_up)",
        fires_when="<",
        threshold=1,
        summary=f"{_CONSUMER} is paused for the schema registry",
        action="Check the registry and the consumer's login; its /healthz has the error. The "
        "consumer carries on by itself once the registry answers.",
        panel=link("Time since progress"),
        for_minutes=2,
    ),
    Alert(
        name="ConsumerStuck",
        severity="critical",
        measure="time() - min by (job, instance) (streamgrade_last_progress_timestamp_seconds)\n"
        "unless on (job, instance) streamgrade_broker_up == 0\n"
        "unless on (job, instance) streamgrade_registry_up == 0",
        fires_when=">",
        threshold=settings.MAX_IDLE_SECONDS,
        summary=f"{_CONSUMER} has made no progress for {{{{ VALUE | humanizeDuration }}}}",
        action="Check its log and the free space of its store's disk, then restart it.",
        panel=link("Time since progress"),
        for_minutes=1,
    ),
    Alert(
        name="ConsumerLagging",
        severity="warning",
        measure="sum by (job, instance) (streamgrade_lag_events)",
        fires_when=">",
        threshold=settings.MAX_LAG_EVENTS,
        summary=f"{_CONSUMER} is {{{{ VALUE | humanize }}}} events behind",
        action="Pages come late. If the lag is not falling, start another consumer in the group.",
        panel=link("Lag by partition"),
        for_minutes=5,
        keep_firing_minutes=2,
    ),
    Alert(
        name="PartitionUnserved",
        severity="critical",
        measure=UNSERVED_PARTITIONS,
        fires_when=">",
        threshold=0,
        summary="No consumer serves {{ VALUE }} of the partitions of {{ .Labels.job }}",
        action="Their incidents are not counted. Check that every consumer of the group runs, "
        "has caught up, and is one of Prometheus's targets.",
        panel=link("Consumers serving each partition"),
        for_minutes=5,
    ),
    Alert(
        name="LabelsStopped",
        severity="warning",
        measure=SECONDS_WITHOUT_LABELS,
        fires_when=">",
        threshold=settings.MAX_HOURS_WITHOUT_LABELS * 3600,
        summary="No trial of {{ .Labels.job }} has got a label for {{ VALUE | humanizeDuration }}",
        action="A wrong answer shows only once it has a label. Check the job that sends labels, "
        "and that its case ids are those of the traces.",
        panel=link("Time without labels"),
        for_minutes=10,
        keep_firing_minutes=5,
    ),
    Alert(
        name="DeadLetters",
        severity="warning",
        # Compared with an hour ago, not with the clock: a letter may be old when it is first seen.
        # And within each partition: one that lags brings letters older than another's.
        measure=f"""sum by (job) ({_EACH} (streamgrade_dead_letters)) * max by (job) (
  {_EACH} ({_NEWEST_LETTER})
  > bool (
    {_EACH} (max_over_time({_NEWEST_LETTER}[1d] offset 1h))
    or 0 * {_EACH} ({_NEWEST_LETTER})
  )
)""",
        fires_when=">",
        threshold=0,
        summary="{{ .Labels.job }} has new dead letters, {{ VALUE }} in all",
        action="These messages were not graded. `streamgrade dead-letters` says why. Fix the "
        "producer and send them again.",
        panel=link("Dead letters by partition"),
        keep_firing_minutes=5,
    ),
]
