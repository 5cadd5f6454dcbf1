# All that --lease-namespace needs. Apply it in that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-plugin-leases
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, patch, update]
