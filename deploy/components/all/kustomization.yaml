# Swaps all three roles.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../sidecars
  - ../repo-server
  - ../controller
