global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

# To keep exemplars, which lead from a latency to a request and its trace, start the server with
# --enable-feature=exemplar-storage. It holds the latest 100,000, unless this says otherwise.
# storage:
#   exemplars:
#     max_exemplars: 1000000

scrape_configs:
  # The alert InfermeterDown looks for this name.
  - job_name: infermeter
    static_configs:
      - targets: ["127.0.0.1:9478"]

    # For fine quantiles with no choice of buckets. Before Prometheus 3.8, start the server with
    # --enable-feature=native-histograms instead. The rules and the dashboard work either way.
    # scrape_native_histograms: true

    # For daemons with a bearer token, and with TLS.
    # authorization:
    #   credentials_file: /etc/prometheus/infermeter.token
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/infermeter-ca.pem
