apiVersion: 1
datasources:
  - name: streamgrade
    uid: streamgrade-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      # The scrape interval.
      timeInterval: 10s
