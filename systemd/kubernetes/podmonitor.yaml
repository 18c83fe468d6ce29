# For the Prometheus Operator: scrapes every pod of this namespace that has the sidecar.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: infermeter
spec:
  selector:
    matchLabels:
      infermeter: sidecar
  podMetricsEndpoints:
    - port: infermeter
      path: /metrics
      interval: 15s
      authorization:
        credentials: { name: infermeter, key: token }
      relabelings:
        # The alert InfermeterDown looks for this name.
        - { action: replace, targetLabel: job, replacement: infermeter }
