# A model server with infermeterd as a native sidecar (Kubernetes 1.29 or later). Put in your own two
# images, and make the token first:
#   kubectl create secret generic infermeter --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model-server
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: model-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: model-server
        infermeter: sidecar
    spec:
      # Long enough for the server to finish its requests, and then for the sidecar to linger.
      terminationGracePeriodSeconds: 120
      securityContext:
        # Both containers are in this group, whatever their users are. fsGroup would do that too, but would
        # also change the group and mode of every file on the server's volumes, at each mount.
        supplementalGroups: [9478]

      initContainers:
        - name: infermeter
          image: infermeter
          # This makes it a sidecar: it starts before the server, and is stopped after it.
          restartPolicy: Always
          env:
            - { name: INFERMETER_LISTEN, value: "0.0.0.0:9478" }
            - { name: INFERMETER_TOKEN_FILE, value: /etc/infermeter-token/token }
            - { name: INFERMETER_LOG_FORMAT, value: json }
            # Longer than the PodMonitor's interval, so that the last counts are scraped.
            - { name: INFERMETER_LINGER, value: 20s }
            - { name: INFERMETER_SLO_TTFT, value: 500ms }
            - { name: INFERMETER_SLO_TPOT, value: 50ms }
            # For a history, add these two, and mount a volume of the pod's own there, larger than the limit,
            # that the user 9478 can write.
            # - { name: INFERMETER_HISTORY_SIZE, value: 1Gi }
            # - { name: INFERMETER_HISTORY_DIR, value: /var/lib/infermeter }
          ports:
            - { name: infermeter, containerPort: 9478 }
          # It has no startup or readiness probe, since the server would have to wait for those.
          livenessProbe:
            httpGet: { path: /healthz, port: infermeter }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 9478
            runAsGroup: 9478
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }
            - { name: token, mountPath: /etc/infermeter-token, readOnly: true }

      containers:
        - name: server
          image: model-server
          env:
            - { name: INFERMETER_GROUP, value: "9478" }
          resources:
            limits: { nvidia.com/gpu: "1" }
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }

      volumes:
        # It must be mounted in both containers. NCCL uses it too, so size it for the server.
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 2Gi }
        # Its file is root's, so the sidecar reads it as anybody. No other container mounts it.
        - name: token
          secret: { secretName: infermeter, defaultMode: 0444 }
