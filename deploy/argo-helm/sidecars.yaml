# Values for argo-helm's chart argo-cd. Swaps every plugin sidecar that runs /var/run/argocd/argocd-cmp-server.
repoServer:
  # The chart's own copyutil takes the repo-server's image, so this one follows it and replaces what it copied.
  initContainers:
    - name: flotilla-sidecar
      image: registry.example/flotilla:0.1.0
      command: [/bin/cp, --remove-destination, /usr/local/bin/argocd, /var/run/argocd/argocd]
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        seccompProfile: {type: RuntimeDefault}
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: var-files, mountPath: /var/run/argocd}
  # A stock repo-server would take a long queue for repeated failure, and stop asking for an hour.
  env:
    - {name: ARGOCD_PAUSE_GEN_AFTER_FAILED_ATTEMPTS, value: "0"}
