apiVersion: 1
providers:
  - name: streamgrade
    type: file
    folder: streamgrade
    options:
      path: /etc/streamgrade/dashboards
