apiVersion: 1

providers:
  - name: mvx
    folder: mvx
    type: file
    options:
      # Where the Debian package puts them.
      path: /usr/share/mvx/monitoring/grafana/dashboards
