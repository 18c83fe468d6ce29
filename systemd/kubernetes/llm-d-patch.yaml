# Makes deployment.yaml a server that llm-d's router can read. See llm-d.md in the manual.
#   kubectl patch deployment model-server --patch-file llm-d-patch.yaml
spec:
  template:
    spec:
      initContainers:
        - name: infermeter
          env:
            # The router cannot send the token. llm-d-networkpolicy.yaml says who else may connect.
            - { name: INFERMETER_PUBLIC_METRICS, value: "true" }
            # The names that the router asks for by default, whatever the engine.
            - { name: INFERMETER_COMPAT, value: vllm }
          # A hung engine's last figures may say that it is idle. The router drops a pod that is not ready.
          readinessProbe:
            httpGet: { path: /readyz, port: infermeter }
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 2

      containers:
        - name: server
          env:
            # For vLLM, SGLang or transformers, with infermeter's wheel in the image.
            - { name: INFERMETER_PLUGINS, value: "1" }
          ports:
            - { name: http, containerPort: 8000 }
          # /readyz passes while the model loads, and when no request can even arrive. This covers both.
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          # A hung engine can be ready again once its clients give up, so a stall also restarts it. Only a 503
          # fails this, and not a sidecar that is down. With no curl in the image it always passes.
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - test "$(curl -s -m 3 --noproxy '*' -o /dev/null -w '%{http_code}' 127.0.0.1:9478/readyz)" != 503
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
