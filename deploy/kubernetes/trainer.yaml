# One trainer works at a time. A second replica would stand by for its lease.
# For a GPU, use the image of the `gpu` target and add the limit `nvidia.com/gpu: 1`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiderank-trainer
spec:
  replicas: 1
  strategy: # The old pod goes first, since the new one may need its GPU. Serving goes on.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app: tiderank, role: trainer }
  template:
    metadata:
      labels: { app: tiderank, role: trainer }
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set variables that start with TIDERANK_.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: trainer
          image: tiderank
          args: [serve, --role, trainer]
          envFrom:
            - secretRef: { name: tiderank }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          emptyDir: {}
