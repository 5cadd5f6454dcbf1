apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-repo-server
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla-repo-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flotilla-repo-server}
    spec:
      serviceAccountName: flotilla-repo-server
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: repo-server
          image: flotilla:0.1.0
          args: [flotilla, repo-server, --parallelismlimit=2, --logformat=json]
          env:
            # Helm and Git write under it.
            - {name: HOME, value: /tmp}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: metrics, containerPort: 8084}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          # 100Mi for each Helm or Kustomize run that --parallelismlimit allows, and the rest for Flotilla and Git.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: ssh-known-hosts, mountPath: /app/config/ssh}
            - {name: tls-certs, mountPath: /app/config/tls}
            - {name: gpg-keys, mountPath: /app/config/gpg/source}
            - {name: repo-server-tls, mountPath: /app/config/reposerver/tls}
            - {name: repo-server-mtls, mountPath: /app/config/reposerver/mtls}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: plugins, emptyDir: {}}
        - {name: ssh-known-hosts, configMap: {name: argocd-ssh-known-hosts-cm, optional: true}}
        - {name: tls-certs, configMap: {name: argocd-tls-certs-cm, optional: true}}
        - {name: gpg-keys, configMap: {name: argocd-gpg-keys-cm, optional: true}}
        - {name: repo-server-tls, secret: {secretName: argocd-repo-server-tls, optional: true}}
        - name: repo-server-mtls
          secret: {secretName: argocd-repo-server-mtls, optional: true, items: [{key: client-ca.crt, path: client-ca.crt}]}
---
apiVersion: v1
kind: Service
metadata:
  name: flotilla-repo-server
  labels: {app.kubernetes.io/name: flotilla-repo-server}
spec:
  selector: {app.kubernetes.io/name: flotilla-repo-server}
  ports:
    - {name: grpc, port: 8081}
    - {name: metrics, port: 8084}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flotilla-repo-server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla-repo-server}
---
# The gRPC port asks for no credentials, so only the controller may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flotilla-repo-server
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: flotilla-repo-server}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: flotilla-controller}}}]
      ports: [{port: 8081}]
    - from: [{namespaceSelector: {}}]
      ports: [{port: 8084}]
