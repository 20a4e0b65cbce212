global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # One job for each topic, with every consumer of its group. The name must start with "streamgrade".
  - job_name: streamgrade
    static_configs:
      - targets: ["consumer:9788"]
