{{- define "flotilla.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "flotilla.confinement" -}}
readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}
{{- end }}

{{- /* What both Pods' specs share. Takes the root and the role's values. */}}
{{- define "flotilla.pod" -}}
{{- $root := index . 0 }}{{ $role := index . 1 -}}
enableServiceLinks: false
nodeSelector: {{ toJson $role.nodeSelector }}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
{{- with $role.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "flotilla.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end }}

{{- /* As JSON, the ports of each plugin's sidecar: "metrics", and "callback" if it runs Jobs. */}}
{{- define "flotilla.pluginPorts" -}}
{{- $ports := dict }}
{{- range $index, $name := keys .Values.plugins | sortAlpha }}
{{- $own := dict "metrics" (add 8200 $index) }}
{{- if (get $.Values.plugins $name).spec.job }}{{ $_ := set $own "callback" (add 8100 $index) }}{{ end }}
{{- $_ := set $ports $name $own }}
{{- end }}
{{- toJson $ports }}
{{- end }}

{{- /* Not empty if any plugin runs Jobs. */}}
{{- define "flotilla.runsJobs" -}}
{{- range .Values.plugins }}{{ if .spec.job }}yes{{ end }}{{ end }}
{{- end }}
