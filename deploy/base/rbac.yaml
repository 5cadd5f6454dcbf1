apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-controller
---
# Has no rights: it runs Helm and Kustomize on whatever is in Git.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-repo-server
automountServiceAccountToken: false
---
# All that a shard needs for its own state.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-controller
rules:
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch, update, patch]
  # A deleted Project loses its finalizer when its last Application has gone.
  - apiGroups: [argoproj.io]
    resources: [appprojects]
    verbs: [get, list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [applicationsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  # For `flotilla explain` and `diff` in one shard's Pod, when the Application is another's.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-controller}
subjects:
  - {kind: ServiceAccount, name: flotilla-controller, namespace: flotilla}
---
# What deploying into this cluster needs. Remove it if every destination is another cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-deployer
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # Lets it deploy roles that have verbs which it lacks itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-deployer}
subjects:
  - {kind: ServiceAccount, name: flotilla-controller, namespace: flotilla}
