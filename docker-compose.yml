# streamgrade with Kafka, synthetic traffic, alerts and dashboards. See docs/deploy.md.
name: streamgrade

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-streamgrade: &streamgrade
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    user: appuser
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic made by accident would keep only 7 days.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]

  consumer:
    <<: *streamgrade
    command:
      - streamgrade
      - consume
      - --config=/etc/streamgrade/consumers/${STREAMGRADE_CONFIG:-match.yaml}
      - --kafka=kafka:19092
      - --topic=${STREAMGRADE_TOPIC:-streamgrade-demo}
      - --metrics-host=0.0.0.0
      - --metrics-port=9788
    ports: ["127.0.0.1:9788:9788"]
    volumes:
      - store:/data
      - ./consumers:/etc/streamgrade/consumers:ro
    depends_on:
      kafka: {condition: service_healthy}
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open("http://127.0.0.1:9788/healthz")

  # Records over HTTP, and the review pages.
  serve:
    <<: *streamgrade
    command:
      - streamgrade
      - serve
      - --kafka=kafka:19092
      - --topic=${STREAMGRADE_TOPIC:-streamgrade-demo}
      - --host=0.0.0.0
      - --port=9787
    environment:
      # Without one, this service alone refuses to start, and says why.
      STREAMGRADE_TOKEN: ${STREAMGRADE_TOKEN:-}
    ports: ["127.0.0.1:9787:9787"]
    volumes: ["store:/data"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open("http://127.0.0.1:9787/healthz")

  # Synthetic traffic. Its topic is fixed, so that it can't mix with real trials.
  demo:
    <<: *streamgrade
    command:
      - streamgrade
      - demo
      - --follow
      - --rate=${DEMO_RATE:-1}
      - --kafka=kafka:19092
      - --topic=streamgrade-demo
    depends_on:
      kafka: {condition: service_healthy}

  # Prints the notifications, until you send them somewhere of your own.
  notifications:
    <<: *streamgrade
    command: [notifications, --host=0.0.0.0, --port=9789]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open("http://127.0.0.1:9789/")

  prometheus:
    <<: *service
    image: prom/prometheus:v3.15.0
    user: nobody
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=0.0.0.0:9090
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.1
    user: nobody
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - alertmanager:/alertmanager
      - ./deploy/alertmanager:/etc/alertmanager:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:13.2.4
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana, and put GRAFANA_PASSWORD=... in a file named .env}
      GF_SERVER_ROOT_URL: http://127.0.0.1:3000
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/streamgrade/dashboards/streamgrade-match.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      STREAMGRADE_WEBHOOK_URL: ${STREAMGRADE_WEBHOOK_URL:-http://notifications:9789/grafana}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/streamgrade/dashboards:ro
    # Lets a webhook on this machine be named as host.docker.internal on Linux too.
    extra_hosts: ["host.docker.internal:host-gateway"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  store:
  prometheus:
  alertmanager:
  grafana:
