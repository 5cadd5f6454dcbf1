# Runs Flotilla's controller beside Argo CD's, writing nothing, and reporting where they disagree.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - shadow.yaml
patches:
  # A policy of our own would cut off everyone else where the stock one has been removed.
  - target: {kind: NetworkPolicy, name: argocd-repo-server-network-policy}
    patch: |
      - op: add
        path: /spec/ingress/-
        value:
          from: [{podSelector: {matchLabels: {app.kubernetes.io/name: flotilla-shadow}}}]
          ports: [{port: 8081}]
replacements:
  # Its verdicts are comparable only under the same settings.
  - source:
      kind: StatefulSet
      name: argocd-application-controller
      fieldPath: spec.template.spec.containers.[name=argocd-application-controller].env
    targets:
      - select: {kind: Deployment, name: flotilla-shadow}
        fieldPaths: ["spec.template.spec.containers.[name=shadow].env"]
