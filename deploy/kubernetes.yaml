# Identical daemons on one PostgreSQL store. docs/install.md says how to make the secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace
spec:
  replicas: 3
  selector:
    matchLabels: {app: tailrace}
  template:
    metadata:
      labels: {app: tailrace}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailrace
          image: tailrace:0.1.0
          args: [serve, --listen, ":7420", --host, tailrace, --log-format, json]
          env:
            - name: TAILRACE_DB
              valueFrom:
                secretKeyRef: {name: tailrace, key: db}
            - name: TAILRACE_KEY
              valueFrom:
                secretKeyRef: {name: tailrace, key: key}
          ports:
            - {name: http, containerPort: 7420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tailrace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: tailrace
spec:
  selector: {app: tailrace}
  ports:
    - {name: http, port: 7420, targetPort: http}
