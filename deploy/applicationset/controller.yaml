apiVersion: v1
kind: ServiceAccount
metadata:
  name: applicationset-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: applicationset-controller
rules:
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [applicationsets, applicationsets/status, applicationsets/finalizers]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [argoproj.io]
    resources: [appprojects]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: applicationset-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: applicationset-controller}
subjects:
  - {kind: ServiceAccount, name: applicationset-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: applicationset-controller
spec:
  # It elects no leader, so two must never run at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: applicationset-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: applicationset-controller}
    spec:
      serviceAccountName: applicationset-controller
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: controller
          image: argocd
          args: [argocd-applicationset-controller, "--argocd-repo-server=flotilla-repo-server:8081"]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Its webhook port takes unsigned requests, so nothing may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: applicationset-controller
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: applicationset-controller}
  policyTypes: [Ingress]
---
# Git generators ask Flotilla's repo-server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flotilla-repo-server-for-applicationsets
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: flotilla-repo-server}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: applicationset-controller}}}]
      ports: [{port: 8081}]
