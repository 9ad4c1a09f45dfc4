apiVersion: 1
providers:
  - name: labwatt
    type: file
    options:
      path: /dashboards
