# Values for the Helm chart llm-d-router-gateway, 0.10.0 or later, installed as the release model-server.
router:
  modelServers:
    matchLabels:
      app.kubernetes.io/name: model-server
    # Only one: the router would read every port's figures from the one sidecar.
    targetPorts:
      - number: 8000
  epp:
    pluginsConfigFile: infermeter.yaml
    pluginsCustomConfig:
      infermeter.yaml: |
        apiVersion: llm-d.ai/v1alpha1
        kind: EndpointPickerConfig
        plugins:
          # Without the port, the router scrapes the server itself.
          - type: metrics-data-source
            parameters: { port: 9478, path: /metrics }
          - type: core-metrics-extractor
          # Passes over a pod whose figures have stopped coming, as a dead engine's do.
          - type: utilization-detector
          # Counts the router's own open requests, which pile up on a hung engine before it is called stalled.
          - type: active-request-scorer
          - type: queue-scorer
          - type: kv-cache-utilization-scorer
          - type: prefix-cache-scorer
        schedulingProfiles:
          - name: default
            plugins:
              - { pluginRef: utilization-detector }
              - { pluginRef: active-request-scorer, weight: 2 }
              - { pluginRef: queue-scorer, weight: 2 }
              - { pluginRef: kv-cache-utilization-scorer, weight: 2 }
              - { pluginRef: prefix-cache-scorer, weight: 3 }
