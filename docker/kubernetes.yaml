# kubectl create secret generic syncpoint --from-literal=STATE_URL=postgresql://... \
#     --from-literal=RABBIT_URL=amqps://... --from-literal=SYNCPOINT_CONSOLE_TOKEN=...
# kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: syncpoint-project
data:
  syncpoint.yaml: |
    state: ${STATE_URL}
    resources:
      rabbit: ${RABBIT_URL}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: syncpoint-maps
data:
  forward-orders.yaml: |
    inputs:
      orders:
        from: rabbit:orders
        error_queue: rabbit:orders.errors
    outputs:
      forwarded:
        to: rabbit:orders.accepted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: syncpoint
spec:
  replicas: 1
  # A new pod stands by, unready, while the old one has a strict map, so a rolling update would never end.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: syncpoint
  template:
    metadata:
      labels:
        app: syncpoint
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: syncpoint
          # Push the image that docker/Dockerfile builds, and name it here.
          image: syncpoint:0.1.0
          imagePullPolicy: IfNotPresent
          args: ["serve", "maps", "--http", "0.0.0.0:9464", "--grace", "25s"]
          envFrom:
            - secretRef:
                name: syncpoint
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: project, mountPath: /project/syncpoint.yaml, subPath: syncpoint.yaml}
            - {name: maps, mountPath: /project/maps}
            - {name: host-state, mountPath: /project/.syncpoint}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: project
          configMap: {name: syncpoint-project}
        - name: maps
          configMap: {name: syncpoint-maps}
        # It ends with the pod. For maps that use local or deferred queues, put a persistent volume here.
        - name: host-state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
