{{- /* One plugin's container. Takes the root, the plugin's name and its ports. */}}
{{- define "flotilla.sidecar" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $ports := index . 2 }}
{{- $plugin := get $root.Values.plugins $name -}}
- name: plugin-{{ $name }}
  {{- if $plugin.spec.job }}
  image: {{ include "flotilla.image" $root }}
  args:
    - flotilla
    - cmp-server
    - --job-namespace={{ $root.Values.jobNamespace }}
    - --lease-namespace={{ $root.Values.jobNamespace }}
    - --job-callback-address=:{{ $ports.callback }}
    - --job-agent-image={{ include "flotilla.image" $root | trimAll "\"" }}
  {{- else }}
  image: {{ required (printf "plugins.%s needs an image, or spec.job" $name) $plugin.image | quote }}
  command: [/var/run/argocd/flotilla-cmp-server]
  args:
  {{- end }}
    - --metrics-port={{ $ports.metrics }}
    - --logformat=json
    {{- range $plugin.args }}
    - {{ quote . }}
    {{- end }}
  {{- with $plugin.env }}
  env: {{ toJson . }}
  {{- end }}
  ports:
    - {name: metrics-{{ $ports.metrics }}, containerPort: {{ $ports.metrics }}}
  readinessProbe: {httpGet: {path: /healthz, port: {{ $ports.metrics }}}, periodSeconds: 5, timeoutSeconds: 5}
  resources: {{ $plugin.resources | default (dict "limits" (dict "memory" (ternary "256Mi" "1Gi" (hasKey $ports "callback")))) | toJson }}
  # The repo-server's user, so that it may open the socket.
  securityContext: {runAsUser: 999, {{ include "flotilla.confinement" $root }}}
  volumeMounts:
    - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
    - {name: config-{{ $name }}, mountPath: /home/argocd/cmp-server/config}
    - {name: scratch-{{ $name }}, mountPath: /tmp}
    {{- if $plugin.spec.job }}
    - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
    {{- else }}
    - {name: var-files, mountPath: /var/run/argocd, readOnly: true}
    {{- end }}
{{- end }}

{{- define "flotilla.sidecarVolumes" -}}
- {name: var-files, emptyDir: {}}
{{- range $name, $_ := .Values.plugins }}
- {name: scratch-{{ $name }}, emptyDir: {}}
- {name: config-{{ $name }}, configMap: {name: {{ $.Release.Name }}-plugin-{{ $name }}}}
{{- end }}
{{- if include "flotilla.runsJobs" . }}
- name: token
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap: {name: kube-root-ca.crt}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end }}
{{- end }}
