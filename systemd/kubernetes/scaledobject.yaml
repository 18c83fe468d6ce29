# For KEDA: a replica for every 24 requests that are running or waiting. Set the threshold a little
# below the batch that one replica can run, and put in your Prometheus, namespace and model.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: model-server
spec:
  scaleTargetRef:
    name: model-server
  # Not 0: with no replica there is no queue to measure.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A model takes minutes to load, so replicas are given up slowly.
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # The queue alone is empty whenever there are enough replicas, and would scale them away.
        query: |
          sum(
            avg_over_time(infermeter_requests_running{namespace="default", model_name="llama-3-8b"}[1m])
            + avg_over_time(infermeter_requests_waiting{namespace="default", model_name="llama-3-8b"}[1m])
          )
        threshold: "24"
        # No data must not pass for no load.
        ignoreNullValues: "false"
