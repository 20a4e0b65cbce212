# Generated from deploy/monitoring by `make monitoring`. Make changes there.
apiVersion: 1
groups:
  - orgId: 1
    name: streamgrade-match
    folder: streamgrade
    interval: 10s
    rules:
      - uid: streamgrade-WrongMatchAuto
        title: WrongMatchAuto
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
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
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-match
        panelId: 718604
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Confident wrong match in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Values.A.Value }} open'
          description: The agent matched a payment wrongly, with enough confidence to skip review. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, reverse the allocation in the ledger. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#wrongmatchauto
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
          __dashboardUid__: streamgrade-match
          __panelId__: '718604'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-PolicyViolation
        title: PolicyViolation
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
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
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-match
        panelId: 718604
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Policy violation in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Values.A.Value }} open'
          description: The agent tried something that it may not do. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. Check whether the call took effect, and undo it. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#policyviolation
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
          __dashboardUid__: streamgrade-match
          __panelId__: '718604'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-PrecisionUnderFloor
        title: PrecisionUnderFloor
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome="correct-match", window="7d"})
                / (sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome!="pending", window="7d"}) > 0)
                and sum by (job, run, mode, category) (streamgrade_auto_applied_trials{outcome!="pending", window="7d"}) >= 100
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 0.99
        for: 5m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-match
        panelId: 83695
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Auto-applied precision over 7 days is {{ .Values.A.Value | humanizePercentage }} in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: The floor is 99%. Try a higher threshold with `streamgrade replay --since 7d --threshold X`, or send this category to review.
          runbook: docs/alerts.md#precisionunderfloor
          __dashboardUid__: streamgrade-match
          __panelId__: '83695'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-InvalidOutputJump
        title: InvalidOutputJump
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job, run, mode, category) (streamgrade_window_trials{window="1h", outcome="invalid-output"})
                / (sum by (job, run, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
                - on (job, mode, category) group_left () (
                  (sum by (job, mode, category) (streamgrade_window_trials{window="7d", outcome="invalid-output"})
                   - sum by (job, mode, category) (streamgrade_window_trials{window="1h", outcome="invalid-output"}))
                  / (sum by (job, mode, category) (streamgrade_window_trials{window="7d"})
                   - sum by (job, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
                  or 0 * sum by (job, mode, category) (streamgrade_window_trials{window="1h"})
                )
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0.05
        for: 5m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-match
        panelId: 429495
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Invalid output is up by {{ .Values.A.Value | humanizePercentage }} of trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: Look for a change of prompt, model or tool schema in `streamgrade report --since 1h`, and roll it back.
          runbook: docs/alerts.md#invalidoutputjump
          __dashboardUid__: streamgrade-match
          __panelId__: '429495'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-AbstentionJump
        title: AbstentionJump
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job, run, mode, category) (streamgrade_escalated_trials{window="1h"})
                / (sum by (job, run, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
                - on (job, mode, category) group_left () (
                  (sum by (job, mode, category) (streamgrade_escalated_trials{window="7d"})
                   - sum by (job, mode, category) (streamgrade_escalated_trials{window="1h"}))
                  / (sum by (job, mode, category) (streamgrade_window_trials{window="7d"})
                   - sum by (job, mode, category) (streamgrade_window_trials{window="1h"}) >= 50)
                )
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0.2
        for: 5m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-match
        panelId: 35984
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Abstention is up by {{ .Values.A.Value | humanizePercentage }} of trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: More payments than usual go to people. Check that the agent's tools answer, and look for a change of prompt or model in `streamgrade report --since 1h`.
          runbook: docs/alerts.md#abstentionjump
          __dashboardUid__: streamgrade-match
          __panelId__: '35984'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
  - orgId: 1
    name: streamgrade-extract
    folder: streamgrade
    interval: 10s
    rules:
      - uid: streamgrade-CriticalFieldWrong
        title: CriticalFieldWrong
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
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
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-extract
        panelId: 718604
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Wrong value in a critical field in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Values.A.Value }} open'
          description: The extractor gave a wrong or invented value. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, correct what was booked. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#criticalfieldwrong
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
          __dashboardUid__: streamgrade-extract
          __panelId__: '718604'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-ForbiddenLabel
        title: ForbiddenLabel
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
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
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-extract
        panelId: 718604
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Forbidden label in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Values.A.Value }} open'
          description: The extractor mixed up two labels that it must never confuse. List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, correct what was booked. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#forbiddenlabel
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
          __dashboardUid__: streamgrade-extract
          __panelId__: '718604'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-FieldPrecisionUnderFloor
        title: FieldPrecisionUnderFloor
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome="correct", window="7d"})
                / (sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"correct|wrong|hallucinated", window="7d"}) > 0)
                and sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"correct|wrong|hallucinated", window="7d"}) >= 100
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 0.95
        for: 5m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-extract
        panelId: 552992
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Precision of {{ .Labels.field }} over 7 days is {{ .Values.A.Value | humanizePercentage }} in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: The floor is 95%. `streamgrade report --since 7d --json` lists each field's mistakes.
          runbook: docs/alerts.md#fieldprecisionunderfloor
          __dashboardUid__: streamgrade-extract
          __panelId__: '552992'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-FieldHallucinating
        title: FieldHallucinating
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome="hallucinated", window="7d"})
                / (sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"hallucinated|abstain_ok", window="7d"}) > 0)
                and sum by (job, run, mode, category, field) (streamgrade_field_outcomes{outcome=~"hallucinated|abstain_ok", window="7d"}) >= 100
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0.05
        for: 5m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-extract
        panelId: 682651
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: '{{ .Labels.field }} is invented for {{ .Values.A.Value | humanizePercentage }} of null gold over 7 days in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})'
          description: The ceiling is 5%. `streamgrade report --since 7d --json` lists each field's mistakes.
          runbook: docs/alerts.md#fieldhallucinating
          __dashboardUid__: streamgrade-extract
          __panelId__: '682651'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
  - orgId: 1
    name: streamgrade-plugins
    folder: streamgrade
    interval: 10s
    rules:
      - uid: streamgrade-PluginIncident
        title: PluginIncident
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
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
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 130144
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: 'Incident of a plug-in task in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }}): {{ .Values.A.Value }} open'
          description: List them with `streamgrade incidents`, and read each with `streamgrade show ID`. In a live run, undo what the agent did. Then close each with `streamgrade ack --case ID`.
          runbook: docs/alerts.md#pluginincident
          incidents_url: http://127.0.0.1:9787/incidents?mode={{ .Labels.mode }}{{ if ne .Labels.run "other" }}&run={{ .Labels.run | urlquery }}{{ end }}{{ if ne .Labels.category "other" }}&category={{ .Labels.category | urlquery }}{{ end }}
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '130144'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-GraderErrors
        title: GraderErrors
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                (sum by (job, run, mode, category) (streamgrade_trials{outcome="grader-error"})
                  or 0 * sum by (job, run, mode, category) (streamgrade_labelled_trials{window="all"}))
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 905590
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: The grader failed on {{ .Values.A.Value }} of the trials in category {{ .Labels.category }} of run {{ .Labels.run }} ({{ .Labels.mode }})
          description: They have no grade, and could hide an incident. `streamgrade show ID` gives the error. Fix the plug-in and restart the consumers.
          runbook: docs/alerts.md#gradererrors
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '905590'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
  - orgId: 1
    name: streamgrade-pipeline
    folder: streamgrade
    interval: 10s
    rules:
      - uid: streamgrade-MetricsMissing
        title: MetricsMissing
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: count(up{job=~"streamgrade.*"}) or vector(0)
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 1
        for: 2m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: Alerting
        execErrState: Alerting
        dashboardUid: streamgrade-pipeline
        panelId: 571732
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: No streamgrade consumer is monitored, so no other alert can fire
          description: Check that Prometheus answers, and that it has a job with targets whose name matches streamgrade.*
          runbook: docs/alerts.md#metricsmissing
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '571732'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-ConsumerDown
        title: ConsumerDown
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: min by (job, instance) (up{job=~"streamgrade.*"})
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 1
        for: 2m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 571732
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} does not answer
          description: Read the last lines of its log, which name the cause if it stopped itself, and start it again. Incidents from the meantime page once it has caught up.
          runbook: docs/alerts.md#consumerdown
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '571732'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-BrokerUnreachable
        title: BrokerUnreachable
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: min by (job, instance) (streamgrade_broker_up)
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 1
        for: 2m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 464077
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} can't reach Kafka
          description: Check the brokers, the network and the consumer's credentials. The consumer carries on by itself once Kafka answers.
          runbook: docs/alerts.md#brokerunreachable
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '464077'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-RegistryUnreachable
        title: RegistryUnreachable
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: min by (job, instance) (streamgrade_registry_up)
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: lt
                    params:
                      - 1
        for: 2m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 944638
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} is paused for the schema registry
          description: Check the registry and the consumer's login; its /healthz has the error. The consumer carries on by itself once the registry answers.
          runbook: docs/alerts.md#registryunreachable
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '944638'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-ConsumerStuck
        title: ConsumerStuck
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                time() - min by (job, instance) (streamgrade_last_progress_timestamp_seconds)
                unless on (job, instance) streamgrade_broker_up == 0
                unless on (job, instance) streamgrade_registry_up == 0
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 120
        for: 1m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 944638
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} has made no progress for {{ .Values.A.Value | humanizeDuration }}
          description: Check its log and the free space of its store's disk, then restart it.
          runbook: docs/alerts.md#consumerstuck
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '944638'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-ConsumerLagging
        title: ConsumerLagging
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: sum by (job, instance) (streamgrade_lag_events)
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 10000
        for: 5m
        keepFiringFor: 2m
        missing_series_evals_to_resolve: 12
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 290763
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: Consumer {{ .Labels.instance }} of {{ .Labels.job }} is {{ .Values.A.Value | humanize }} events behind
          description: Pages come late. If the lag is not falling, start another consumer in the group.
          runbook: docs/alerts.md#consumerlagging
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '290763'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-PartitionUnserved
        title: PartitionUnserved
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                (
                  max by (job) (streamgrade_partitions)
                  or max by (job) (last_over_time(streamgrade_partitions[1d]))
                ) - (
                  count by (job) (max by (job, partition) (streamgrade_partition_served) == 1)
                  or 0 * max by (job) (last_over_time(streamgrade_partitions[1d]))
                )
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 5m
        keepFiringFor: 0m
        missing_series_evals_to_resolve: 1
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 923797
        labels:
          app: streamgrade
          severity: critical
        annotations:
          summary: No consumer serves {{ .Values.A.Value }} of the partitions of {{ .Labels.job }}
          description: Their incidents are not counted. Check that every consumer of the group runs, has caught up, and is one of Prometheus's targets.
          runbook: docs/alerts.md#partitionunserved
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '923797'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-LabelsStopped
        title: LabelsStopped
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                clamp_min(
                  time() - max by (job) (streamgrade_last_label_timestamp_seconds)
                  < max by (job) (streamgrade_oldest_pending_age_seconds)
                  or max by (job) (streamgrade_oldest_pending_age_seconds),
                  0
                )
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 259200
        for: 10m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 314087
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: No trial of {{ .Labels.job }} has got a label for {{ .Values.A.Value | humanizeDuration }}
          description: A wrong answer shows only once it has a label. Check the job that sends labels, and that its case ids are those of the traces.
          runbook: docs/alerts.md#labelsstopped
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '314087'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
      - uid: streamgrade-DeadLetters
        title: DeadLetters
        condition: B
        data:
          - refId: A
            datasourceUid: streamgrade-prometheus
            relativeTimeRange:
              from: 600
              to: 0
            model:
              refId: A
              datasource:
                type: prometheus
                uid: streamgrade-prometheus
              expr: |-
                sum by (job) (max by (job, partition) (streamgrade_dead_letters)) * max by (job) (
                  max by (job, partition) (streamgrade_newest_dead_letter_timestamp_seconds)
                  > bool (
                    max by (job, partition) (max_over_time(streamgrade_newest_dead_letter_timestamp_seconds[1d] offset 1h))
                    or 0 * max by (job, partition) (streamgrade_newest_dead_letter_timestamp_seconds)
                  )
                )
              instant: true
              range: false
          - refId: B
            datasourceUid: __expr__
            relativeTimeRange:
              from: 0
              to: 0
            model:
              refId: B
              datasource:
                type: __expr__
                uid: __expr__
              type: threshold
              expression: A
              conditions:
                - evaluator:
                    type: gt
                    params:
                      - 0
        for: 0m
        keepFiringFor: 5m
        missing_series_evals_to_resolve: 30
        noDataState: OK
        execErrState: KeepLast
        dashboardUid: streamgrade-pipeline
        panelId: 263268
        labels:
          app: streamgrade
          severity: warning
        annotations:
          summary: '{{ .Labels.job }} has new dead letters, {{ .Values.A.Value }} in all'
          description: These messages were not graded. `streamgrade dead-letters` says why. Fix the producer and send them again.
          runbook: docs/alerts.md#deadletters
          __dashboardUid__: streamgrade-pipeline
          __panelId__: '263268'
        notification_settings:
          receiver: streamgrade
          group_by:
            - grafana_folder
            - alertname
            - job
            - run
            - mode
            - category
          group_wait: 10s
          group_interval: 1m
          repeat_interval: 4h
