# One core each. `replicas` may change at any time, up to `shards` in rigwatch.toml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: rigwatch
          command: [dask, worker, "tcp://scheduler:8786"]
          args: [
            --host, $(POD_IP), --nthreads, "1", --no-nanny, --memory-limit, "0",
            --no-dashboard, --dashboard-address, "$(POD_IP):8787",
          ]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: OMP_NUM_THREADS, value: "1"}
          ports:
            - {name: http, containerPort: 8787}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            initialDelaySeconds: 60
            timeoutSeconds: 10
            failureThreshold: 6
          # Memory for the rigs that a core holds, in two shards: see "Sizing" in docs/figures.md.
          # The limit leaves room for a third shard, which comes when another worker is lost.
          resources:
            requests: {cpu: "1", memory: 2560Mi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/rigwatch}
            # Certificates are read here, by their paths. Passwords come from the daemon.
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: state}}
        - {name: secrets, secret: {secretName: rigwatch, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
