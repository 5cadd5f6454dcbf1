{{- range $name, $plugin := .Values.plugins }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-plugin-{{ $name }}
data:
  plugin.yaml: {{ dict "apiVersion" "argoproj.io/v1alpha1" "kind" "ConfigManagementPlugin" "metadata" (dict "name" $name) "spec" $plugin.spec | toYaml | toJson }}
{{- end }}
{{- if include "flotilla.runsJobs" . }}
{{- if has .Values.jobNamespace (list "" .Release.Namespace) }}
{{- fail "a plugin with spec.job needs jobNamespace, and not the release's own: a Job can read its namespace's Secrets" }}
{{- end }}
{{- $metadata := dict "name" (printf "%s-job-runner" .Release.Name) "namespace" .Values.jobNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, list, watch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-repo-server, namespace: {{ quote .Release.Namespace }}}
{{- end }}
