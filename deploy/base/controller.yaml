# Each replica is a shard.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-controller
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flotilla-controller}
    spec:
      serviceAccountName: flotilla-controller
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: flotilla-controller}
      containers:
        - name: controller
          image: flotilla:0.1.0
          args: [flotilla, controller, "--repo-server=flotilla-repo-server:8081", --logformat=json]
          ports:
            - {name: metrics, containerPort: 8082}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: repo-server-tls, mountPath: /app/config/controller/tls}
            - {name: repo-server-mtls, mountPath: /app/config/reposerver/mtls}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: repo-server-tls
          secret: {secretName: argocd-repo-server-tls, optional: true, items: [{key: tls.crt, path: tls.crt}]}
        - name: repo-server-mtls
          secret:
            secretName: argocd-repo-server-mtls
            optional: true
            items: [{key: client.crt, path: client.crt}, {key: client.key, path: client.key}]
---
# For scraping each shard, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: flotilla-controller
  labels: {app.kubernetes.io/name: flotilla-controller}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: flotilla-controller}
  ports:
    - {name: metrics, port: 8082}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flotilla-controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla-controller}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flotilla-controller
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: flotilla-controller}
  policyTypes: [Ingress]
  ingress:
    # From anywhere: `flotilla diff` and `explain` come through the API server, which no selector can name.
    - ports: [{port: 8082}]
