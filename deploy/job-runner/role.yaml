# All that running plugins as Jobs needs. Apply it in the namespace that --job-namespace names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-job-runner
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, list, watch]
  # Why a run failed shows only in its Pod's status, and why its Pod was refused only in an Event.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  # Each Job has a Secret with its one-time token, which goes when the Job does.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
