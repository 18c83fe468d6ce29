# For Grafana's provisioning/datasources folder. An exemplar's links belong to its data source, and a
# dashboard cannot give them. Grafana reads $$ here as $.
apiVersion: 1

datasources:
  - name: Prometheus for infermeter
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # As in prometheus.yml.
      timeInterval: 15s
      exemplarTraceIdDestinations:
        # One daemon's address, as the reader's browser reaches it. For more daemons, repeat the entry.
        - name: request_id
          urlDisplayLabel: Why was it slow?
          url: "http://127.0.0.1:9478/#request=$${__value.raw:percentencode}"

        # For a tracing system that gets the daemon's spans.
        # - name: trace_id
        #   datasourceUid: tempo
