{{- $name := printf "%s-repo-server" .Release.Name }}
{{- $role := .Values.repoServer }}
{{- $pluginPorts := include "flotilla.pluginPorts" . | fromJson }}
{{- $annotations := deepCopy $role.podAnnotations }}
{{- /* A sidecar reads its plugin once, so a change must replace the Pod. */}}
{{- with .Values.plugins }}{{ $_ := set $annotations "flotilla/plugins" (toJson . | sha256sum) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $role.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      {{- include "flotilla.pod" (list . $role) | nindent 6 }}
      {{- if .Values.plugins }}
      initContainers:
        - name: copy-sidecar
          image: {{ include "flotilla.image" . }}
          command: [/bin/cp, /usr/local/bin/argocd, /var/run/argocd/flotilla-cmp-server]
          resources: {{ toJson $role.resources }}
          securityContext: { {{- include "flotilla.confinement" . -}} }
          volumeMounts:
            - {name: var-files, mountPath: /var/run/argocd}
      {{- end }}
      containers:
        - name: repo-server
          image: {{ include "flotilla.image" . }}
          {{- $limit := printf "--parallelismlimit=%d" (int $role.parallelism) }}
          args: {{ concat (list "flotilla" "repo-server" $limit "--logformat=json") $role.args | toJson }}
          env: {{ prepend $role.env (dict "name" "HOME" "value" "/tmp") | toJson }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: metrics, containerPort: 8084}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson $role.resources }}
          securityContext: { {{- include "flotilla.confinement" . -}} }
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: ssh-known-hosts, mountPath: /app/config/ssh}
            - {name: tls-certs, mountPath: /app/config/tls}
            - {name: gpg-keys, mountPath: /app/config/gpg/source}
            - {name: repo-server-tls, mountPath: /app/config/reposerver/tls}
            - {name: repo-server-mtls, mountPath: /app/config/reposerver/mtls}
        {{- range $plugin, $ports := $pluginPorts }}
        {{- include "flotilla.sidecar" (list $ $plugin $ports) | nindent 8 }}
        {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: plugins, emptyDir: {}}
        - {name: ssh-known-hosts, configMap: {name: argocd-ssh-known-hosts-cm, optional: true}}
        - {name: tls-certs, configMap: {name: argocd-tls-certs-cm, optional: true}}
        - {name: gpg-keys, configMap: {name: argocd-gpg-keys-cm, optional: true}}
        - {name: repo-server-tls, secret: {secretName: argocd-repo-server-tls, optional: true}}
        - name: repo-server-mtls
          secret: {secretName: argocd-repo-server-mtls, optional: true, items: [{key: client-ca.crt, path: client-ca.crt}]}
        {{- if .Values.plugins }}
        {{- include "flotilla.sidecarVolumes" . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: {{ $name }}}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: grpc, port: 8081}
    - {name: metrics, port: 8084}
    {{- range $pluginPorts }}
    - {name: metrics-{{ .metrics }}, port: {{ .metrics }}}
    {{- end }}
---
{{ include "flotilla.disruptionBudget" $name }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}-controller}}}]
      ports: [{port: 8081}]
    - from: {{ toJson .Values.networkPolicy.metricsFrom }}
      ports:
        - port: 8084
        {{- range $pluginPorts }}
        - port: {{ .metrics }}
        {{- end }}
    {{- range $pluginPorts }}
    {{- with .callback }}
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $.Values.jobNamespace }}}}
          podSelector: {matchLabels: {app.kubernetes.io/managed-by: flotilla}}
      ports: [{port: {{ . }}}]
    {{- end }}
    {{- end }}
{{- end }}
