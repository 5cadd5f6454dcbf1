apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-shadow
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla-shadow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flotilla-shadow}
    spec:
      # A comparison may need a dry run, for which Kubernetes demands the right to write.
      serviceAccountName: argocd-application-controller
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: shadow
          image: flotilla:0.1.0
          args: [flotilla, controller, --shadow]
          env: []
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
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: repo-server-tls
          secret: {secretName: argocd-repo-server-tls, optional: true, items: [{key: tls.crt, path: tls.crt}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flotilla-shadow
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: flotilla-shadow}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{port: 8082}]
