# Needed only if Grafana has no Prometheus data source yet.
apiVersion: 1

datasources:
  - name: mvx Prometheus
    uid: mvx-prometheus
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      # The scrape interval of prometheus.yml.
      timeInterval: 5s
