# Generated from deploy/monitoring by `make monitoring`. Make changes there.
groups:
  - name: streamgrade-match
    rules:
      - alert: WrongMatchAuto
        expr: |-
          (
          last_over_time((
            (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"wrong-match-auto"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"})) > 0
            or (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"wrong-match-auto"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              and on (job) (count by (job) (max by (job, partition) (streamgrade_partition_served) == 1) >= max by (job) (streamgrade_partitions))
          )[15m:5s])
          * on (job, run, mode, category) group_right ()
          count_values by (job, run, mode, category) (
            "newest",
            sum by (job, run, mode, category) (round(1e6 * max_over_time(
              max by (job, run, mode, category, partition) (streamgrade_newest_incident_timestamp_seconds{outcome=~"wrong-match-auto"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})[60m:5s]
            )) % 1e12)
          )
          or on (job, run, mode, category) 0 * (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"wrong-match-auto"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Confident wrong match in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Value }} open'
          description: The agent matched a payment wrongly, with enough confidence to skip review. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, reverse the allocation in the ledger. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#wrongmatchauto
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
      - alert: PolicyViolation
        expr: |-
          (
          last_over_time((
            (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"})) > 0
            or (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              and on (job) (count by (job) (max by (job, partition) (streamgrade_partition_served) == 1) >= max by (job) (streamgrade_partitions))
          )[15m:5s])
          * on (job, run, mode, category) group_right ()
          count_values by (job, run, mode, category) (
            "newest",
            sum by (job, run, mode, category) (round(1e6 * max_over_time(
              max by (job, run, mode, category, partition) (streamgrade_newest_incident_timestamp_seconds{outcome=~"forbidden"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})[60m:5s]
            )) % 1e12)
          )
          or on (job, run, mode, category) 0 * (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Policy violation in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Value }} open'
          description: The agent tried something that it may not do. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. Check whether the call took effect, and undo it. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#policyviolation
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
      - alert: PrecisionUnderFloor
        expr: |-
          (
          sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome="correct-match", window="7d"})
          / (sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome!="pending", window="7d"}) > 0)
          and sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome!="pending", window="7d"}) >= 100
          ) < 0.99
        for: 5m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Auto-applied precision over 7 days is {{ .Value | humanizePercentage }} in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: The floor is 99%. Try a higher threshold with `streamgrade replay --since 7d --threshold X`, or send this category to review.
          runbook: docs/alerts.md#precisionunderfloor
      - alert: InvalidOutputJump
        expr: |-
          (
          sum by (job, run, mode, category) (streamgrade_window_trials{window="1h", outcome="invalid-output"})
          / (sum by (job, run, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
          - on (job, mode, category) group_left () (
            (sum by (job, mode, category) (streamgrade_window_trials{window="7d", outcome="invalid-output"})
             - sum by (job, mode, category) (streamgrade_window_trials{window="1h", outcome="invalid-output"}))
            / (sum by (job, mode, category) (streamgrade_window_trials{window="7d"})
             - sum by (job, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
            or 0 * sum by (job, mode, category) (streamgrade_window_trials{window="1h"})
          )
          ) > 0.05
        for: 5m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Invalid output is up by {{ .Value | humanizePercentage }} of trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: Look for a change of prompt, model or tool schema in `streamgrade report --since 1h`, and roll it back.
          runbook: docs/alerts.md#invalidoutputjump
      - alert: AbstentionJump
        expr: |-
          (
          sum by (job, run, mode, category) (streamgrade_escalated_trials{window="1h"})
          / (sum by (job, run, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
          - on (job, mode, category) group_left () (
            (sum by (job, mode, category) (streamgrade_escalated_trials{window="7d"})
             - sum by (job, mode, category) (streamgrade_escalated_trials{window="1h"}))
            / (sum by (job, mode, category) (streamgrade_window_trials{window="7d"})
             - sum by (job, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
          )
          ) > 0.2
        for: 5m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Abstention is up by {{ .Value | humanizePercentage }} of trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: More payments than usual go to people. Check that the agent's tools answer, and look for a change of prompt or model in `streamgrade report --since 1h`.
          runbook: docs/alerts.md#abstentionjump
  - name: streamgrade-extract
    rules:
      - alert: CriticalFieldWrong
        expr: |-
          (
          last_over_time((
            (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"(wrong|hallucinated):.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"})) > 0
            or (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"(wrong|hallucinated):.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              and on (job) (count by (job) (max by (job, partition) (streamgrade_partition_served) == 1) >= max by (job) (streamgrade_partitions))
          )[15m:5s])
          * on (job, run, mode, category) group_right ()
          count_values by (job, run, mode, category) (
            "newest",
            sum by (job, run, mode, category) (round(1e6 * max_over_time(
              max by (job, run, mode, category, partition) (streamgrade_newest_incident_timestamp_seconds{outcome=~"(wrong|hallucinated):.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})[60m:5s]
            )) % 1e12)
          )
          or on (job, run, mode, category) 0 * (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"(wrong|hallucinated):.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Wrong value in a critical field in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Value }} open'
          description: The extractor gave a wrong or invented value. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, correct what was booked. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#criticalfieldwrong
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
      - alert: ForbiddenLabel
        expr: |-
          (
          last_over_time((
            (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden:.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"})) > 0
            or (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden:.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              and on (job) (count by (job) (max by (job, partition) (streamgrade_partition_served) == 1) >= max by (job) (streamgrade_partitions))
          )[15m:5s])
          * on (job, run, mode, category) group_right ()
          count_values by (job, run, mode, category) (
            "newest",
            sum by (job, run, mode, category) (round(1e6 * max_over_time(
              max by (job, run, mode, category, partition) (streamgrade_newest_incident_timestamp_seconds{outcome=~"forbidden:.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})[60m:5s]
            )) % 1e12)
          )
          or on (job, run, mode, category) 0 * (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~"forbidden:.+"} unless on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Forbidden label in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Value }} open'
          description: The extractor mixed up two labels that it must never confuse. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, correct what was booked. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#forbiddenlabel
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
      - alert: FieldPrecisionUnderFloor
        expr: |-
          (
          sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome="correct", window="7d"})
          / (sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"correct|wrong|hallucinated", window="7d"}) > 0)
          and sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"correct|wrong|hallucinated", window="7d"}) >= 100
          ) < 0.95
        for: 5m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Precision of {{ .Labels.field }} over 7 days is {{ .Value | humanizePercentage }} in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: The floor is 95%. `streamgrade report --since 7d --json` lists each field's mistakes.
          runbook: docs/alerts.md#fieldprecisionunderfloor
      - alert: FieldHallucinating
        expr: |-
          (
          sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome="hallucinated", window="7d"})
          / (sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"hallucinated|abstain_ok", window="7d"}) > 0)
          and sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"hallucinated|abstain_ok", window="7d"}) >= 100
          ) > 0.05
        for: 5m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: '{{ .Labels.field }} is invented for {{ .Value | humanizePercentage }} of null gold over 7 days in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})'
          description: The ceiling is 5%. `streamgrade report --since 7d --json` lists each field's mistakes.
          runbook: docs/alerts.md#fieldhallucinating
  - name: streamgrade-plugins
    rules:
      - alert: PluginIncident
        expr: |-
          (
          last_over_time((
            (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~".+"} and on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"})) > 0
            or (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~".+"} and on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              and on (job) (count by (job) (max by (job, partition) (streamgrade_partition_served) == 1) >= max by (job) (streamgrade_partitions))
          )[15m:5s])
          * on (job, run, mode, category) group_right ()
          count_values by (job, run, mode, category) (
            "newest",
            sum by (job, run, mode, category) (round(1e6 * max_over_time(
              max by (job, run, mode, category, partition) (streamgrade_newest_incident_timestamp_seconds{outcome=~".+"} and on (job, instance) streamgrade_grader_info{task=~".+:.+"})[60m:5s]
            )) % 1e12)
          )
          or on (job, run, mode, category) 0 * (sum by (job, run, mode, category) (streamgrade_open_incidents{outcome=~".+"} and on (job, instance) streamgrade_grader_info{task=~".+:.+"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Incident of a plug-in task in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Value }} open'
          description: List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, undo what the agent did. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#pluginincident
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
      - alert: GraderErrors
        expr: |-
          (
          (sum by (job, run, mode, category) (streamgrade_trials{outcome="grader-error"})
            or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
          ) > 0
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: The grader failed on {{ .Value }} of the trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: They have no grade, and could hide an incident. `streamgrade show ID` gives the error. Fix the plug-in and restart the consumers.
          runbook: docs/alerts.md#gradererrors
  - name: streamgrade-pipeline
    rules:
      - alert: MetricsMissing
        expr: |-
          (
          count(up{job=~"streamgrade.*"}) or vector(0)
          ) < 1
        for: 2m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: No streamgrade consumer is monitored, so no other alert can fire
          description: Check that Prometheus answers, and that it has a job with targets whose name matches streamgrade.*
          runbook: docs/alerts.md#metricsmissing
      - alert: ConsumerDown
        expr: |-
          (
          min by (job, instance) (up{job=~"streamgrade.*"})
          ) < 1
        for: 2m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} does not answer
          description: Read the last lines of its log, which name the cause if it stopped itself, and start it again. Incidents from the meantime page once it has caught up.
          runbook: docs/alerts.md#consumerdown
      - alert: BrokerUnreachable
        expr: |-
          (
          min by (job, instance) (streamgrade_broker_up)
          ) < 1
        for: 2m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} can't reach Kafka
          description: Check the brokers, the network and the consumer's credentials. The consumer carries on by itself once Kafka answers.
          runbook: docs/alerts.md#brokerunreachable
      - alert: RegistryUnreachable
        expr: |-
          (
          min by (job, instance) (streamgrade_registry_up)
          ) < 1
        for: 2m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} is paused for the schema registry
          description: Check the registry and the consumer's login; its /healthz has the error. The consumer carries on by itself once the registry answers.
          runbook: docs/alerts.md#registryunreachable
      - alert: ConsumerStuck
        expr: |-
          (
          time() - min by (job, instance) (streamgrade_last_progress_timestamp_seconds)
          unless on (job, instance) streamgrade_broker_up == 0
          unless on (job, instance) streamgrade_registry_up == 0
          ) > 120
        for: 1m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} has made no progress for {{ .Value | humanizeDuration }}
          description: Check its log and the free space of its store's disk, then restart it.
          runbook: docs/alerts.md#consumerstuck
      - alert: ConsumerLagging
        expr: |-
          (
          sum by (job, instance) (streamgrade_lag_events)
          ) > 10000
        for: 5m
        keep_firing_for: 2m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} is {{ .Value | humanize }} events behind
          description: Pages come late. If the lag is not falling, start another consumer in the group.
          runbook: docs/alerts.md#consumerlagging
      - alert: PartitionUnserved
        expr: |-
          (
          (
            max by (job) (streamgrade_partitions)
            or max by (job) (last_over_time(streamgrade_partitions[1d]))
          ) - (
            count by (job) (max by (job, partition) (streamgrade_partition_served) == 1)
            or 0 * max by (job) (last_over_time(streamgrade_partitions[1d]))
          )
          ) > 0
        for: 5m
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: No consumer serves {{ .Value }} of the partitions of {{ .Labels.job }}
          description: Their incidents are not counted. Check that every consumer of the group runs, has caught up, and is one of Prometheus's targets.
          runbook: docs/alerts.md#partitionunserved
      - alert: LabelsStopped
        expr: |-
          (
          clamp_min(
            time() - max by (job) (streamgrade_last_label_timestamp_seconds)
            < max by (job) (streamgrade_oldest_pending_age_seconds)
            or max by (job) (streamgrade_oldest_pending_age_seconds),
            0
          )
          ) > 259200
        for: 10m
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: No trial of {{ .Labels.job }} has got a label for {{ .Value | humanizeDuration }}
          description: A wrong answer shows only once it has a label. Check the job that sends labels, and that its case ids are those of the traces.
          runbook: docs/alerts.md#labelsstopped
      - alert: DeadLetters
        expr: |-
          (
          sum by (job) (max by (job, partition) (streamgrade_dead_letters)) * max by (job) (
            max by (job, partition) (streamgrade_newest_dead_letter_timestamp_seconds)
            > bool (
              max by (job, partition) (max_over_time(streamgrade_newest_dead_letter_timestamp_seconds[1d] offset 1h))
              or 0 * max by (job, partition) (streamgrade_newest_dead_letter_timestamp_seconds)
            )
          )
          ) > 0
        keep_firing_for: 5m
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: '{{ .Labels.job }} has new dead letters, {{ .Value }} in all'
          description: These messages were not graded. `streamgrade dead-letters` says why. Fix the producer and send them again.
          runbook: docs/alerts.md#deadletters
