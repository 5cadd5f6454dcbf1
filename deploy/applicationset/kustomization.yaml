# Argo CD's ApplicationSet controller, for a Flotilla without the rest of Argo CD: see docs/applicationsets.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flotilla
resources:
  - controller.yaml
