apiVersion: 1
providers:
  - name: Syncpoint
    type: file
    options:
      path: /etc/grafana/dashboards
