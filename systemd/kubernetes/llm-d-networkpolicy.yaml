# Lets only llm-d's router and Prometheus reach the sidecar, whose /metrics needs no token. It takes a
# network plugin that enforces policies. Put in your own router's name and Prometheus' namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: model-server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: model-server
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: 9478 }
      from:
        # The Helm release's name and "-epp". With no InferencePool, the key is llm-d-router-standalone.
        - podSelector:
            matchLabels:
              llm-d-router-gateway: model-server-epp
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
    # The policy closes every port that it does not name. Add any others of the server's, such as for
    # KV transfers. If policies of yours already cover these pods, remove this rule.
    - ports:
        - { port: 8000 }
