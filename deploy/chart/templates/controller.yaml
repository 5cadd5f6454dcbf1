{{- $name := printf "%s-controller" .Release.Name }}
{{- $role := .Values.controller }}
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
      {{- with $role.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "flotilla.pod" (list . $role) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}}
      containers:
        - name: controller
          image: {{ include "flotilla.image" . }}
          {{- $repoServer := printf "--repo-server=%s-repo-server:8081" .Release.Name }}
          {{- $webhook := ternary (list "--webhook-address=:8085") (list) .Values.webhook.enabled }}
          args: {{ concat (list "flotilla" "controller" $repoServer "--logformat=json") $webhook $role.args | toJson }}
          {{- with $role.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8082}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 8085}
            {{- end }}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson $role.resources }}
          securityContext: { {{- include "flotilla.confinement" . -}} }
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: repo-server-tls, mountPath: /app/config/controller/tls}
            - {name: repo-server-mtls, mountPath: /app/config/reposerver/mtls}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: repo-server-tls
          secret: {secretName: argocd-repo-server-tls, optional: true, items: [{key: tls.crt, path: tls.crt}]}
        - name: repo-server-mtls
          secret:
            secretName: argocd-repo-server-mtls
            optional: true
            items: [{key: client.crt, path: client.crt}, {key: client.key, path: client.key}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: {{ $name }}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: metrics, port: 8082}
{{- if .Values.webhook.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-webhook
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 80, targetPort: webhook}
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
    {{- if .Values.webhook.enabled }}
    - ports: [{port: 8085}]
    {{- end }}
    - ports: [{port: 8082}]
      {{- with .Values.networkPolicy.apiServerBlocks }}
      from:
        {{- range $.Values.networkPolicy.metricsFrom }}
        - {{ toJson . }}
        {{- end }}
        {{- range . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
