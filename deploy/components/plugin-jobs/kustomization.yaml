# Adds a sidecar that runs the plugin in ConfigMap flotilla-job-plugin as Jobs, in the namespace flotilla-jobs.
# Its Roles are in deploy/job-runner: your kustomization's `namespace` would move them if they were here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - agent-image.yaml
patches:
  - target: {kind: Deployment, name: argocd-repo-server}
    path: sidecar.yaml
  # A policy of our own would cut off everyone else where the stock one has been removed.
  - target: {kind: NetworkPolicy, name: argocd-repo-server-network-policy}
    patch: |
      - op: add
        path: /spec/ingress/-
        value:
          from:
            - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: flotilla-jobs}}
              podSelector: {matchLabels: {app.kubernetes.io/managed-by: flotilla}}
          ports: [{port: 8085}]
      - op: add
        path: /spec/ingress/-
        value:
          from: [{namespaceSelector: {}}]
          ports: [{port: 8086}]
