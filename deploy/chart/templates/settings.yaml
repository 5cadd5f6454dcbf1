{{- with .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
data: {{ toJson . }}
{{- end }}
