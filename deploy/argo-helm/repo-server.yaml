# Values for argo-helm's chart argo-cd. Swaps the repo-server, and leaves its plugin sidecars as they are.
repoServer:
  image: {repository: registry.example/flotilla, tag: 0.1.0}
  # The chart's own copyutil takes the repo-server's image, so this one follows it and puts Argo CD's sidecar back.
  initContainers:
    - name: argocd-sidecar
      image: '{{ .Values.global.image.repository }}:{{ include "argo-cd.defaultTag" . }}'
      command: [/bin/cp, --remove-destination, /usr/local/bin/argocd, /var/run/argocd/argocd]
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        seccompProfile: {type: RuntimeDefault}
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: var-files, mountPath: /var/run/argocd}
