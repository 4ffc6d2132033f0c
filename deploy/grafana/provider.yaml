apiVersion: 1
providers:
  - name: tiderank
    options:
      path: /etc/grafana/dashboards
