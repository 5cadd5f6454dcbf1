# Swaps every plugin sidecar that runs /var/run/argocd/argocd-cmp-server, which copyutil copies from its own image.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: argocd-repo-server}
      spec:
        template:
          spec:
            initContainers:
              - name: copyutil
                image: flotilla:0.1.0
            containers:
              # A stock repo-server would take a long queue for repeated failure, and stop asking for an hour.
              - name: argocd-repo-server
                env: [{name: ARGOCD_PAUSE_GEN_AFTER_FAILED_ATTEMPTS, value: "0"}]
