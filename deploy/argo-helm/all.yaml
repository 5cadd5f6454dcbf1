# Values for argo-helm's chart argo-cd. Swaps the controller, the repo-server and, through copyutil, the plugin sidecars.
repoServer:
  image: {repository: registry.example/flotilla, tag: 0.1.0}
controller:
  image: {repository: registry.example/flotilla, tag: 0.1.0}
extraObjects:
  # Shards coordinate through Leases, which the chart does not allow with createClusterRoles: false.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata:
      name: flotilla-controller
      namespace: '{{ include "argo-cd.namespace" . }}'
    rules:
      - apiGroups: [coordination.k8s.io]
        resources: [leases]
        verbs: [get, list, watch, create, patch, delete]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: flotilla-controller
      namespace: '{{ include "argo-cd.namespace" . }}'
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-controller}
    subjects:
      - kind: ServiceAccount
        name: '{{ include "argo-cd.controller.serviceAccountName" . }}'
        namespace: '{{ include "argo-cd.namespace" . }}'
  # `flotilla diff` and `explain` come through the API server, and the chart's policy admits only Pods.
  - |
    {{- if or .Values.controller.networkPolicy.create .Values.global.networkPolicy.create }}
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: flotilla-controller
      namespace: {{ include "argo-cd.namespace" . }}
    spec:
      podSelector:
        matchLabels:
          {{- include "argo-cd.selectorLabels" (dict "context" . "name" .Values.controller.name) | nindent 6 }}
      policyTypes: [Ingress]
      ingress:
        - ports: [{port: {{ .Values.controller.containerPorts.metrics }}}]
    {{- end }}
