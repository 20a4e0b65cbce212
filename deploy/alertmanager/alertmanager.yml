route:
  receiver: streamgrade
  # Not by `newest`: a second incident then updates its category's page instead of resolving it.
  group_by: [alertname, job, run, mode, category]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

receivers:
  - name: streamgrade
    webhook_configs:
      # Only prints what it gets. Put your own URL here, or use another kind of receiver.
      - url: http://notifications:9789/alertmanager
        send_resolved: true
