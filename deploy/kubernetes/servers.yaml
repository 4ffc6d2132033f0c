# Replicas keep nothing of their own, so any number may run. Liveness is left to each pod's
# supervisor: a restart by Kubernetes would not help while Redis is away.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiderank-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: tiderank, role: server }
  template:
    metadata:
      labels: { app: tiderank, role: server }
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set variables that start with TIDERANK_.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: tiderank
          args: [serve, --role, server]
          envFrom:
            - secretRef: { name: tiderank }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 50051 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          lifecycle:
            preStop: # Lets the Service stop sending calls before the drain begins.
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tiderank
spec:
  selector: { app: tiderank, role: server }
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tiderank-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: tiderank, role: server }
