# Shards coordinate through Leases, which Argo CD's namespaced install does not allow.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-leases
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-leases
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-leases}
subjects:
  - {kind: ServiceAccount, name: argocd-application-controller}
