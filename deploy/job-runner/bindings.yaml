# Grants both Roles to the repo-server's account, which its plugin sidecars share.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-job-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-job-runner}
subjects:
  - {kind: ServiceAccount, name: argocd-repo-server, namespace: argocd}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-plugin-leases
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-plugin-leases}
subjects:
  - {kind: ServiceAccount, name: argocd-repo-server, namespace: argocd}
