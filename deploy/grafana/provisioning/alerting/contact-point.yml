# Where the alerts go. Grafana fills in $NAME from its environment; write $$ for a dollar sign.
apiVersion: 1
contactPoints:
  - orgId: 1
    name: streamgrade
    receivers:
      - uid: streamgrade-receiver
        type: webhook
        settings:
          url: $STREAMGRADE_WEBHOOK_URL
          httpMethod: POST
