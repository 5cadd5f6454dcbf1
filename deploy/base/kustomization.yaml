# Flotilla without Argo CD. The CRDs are apart, in ../crds, so that applying this never replaces Argo CD's own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flotilla
resources:
  - namespace.yaml
  - rbac.yaml
  - controller.yaml
  - repo-server.yaml
