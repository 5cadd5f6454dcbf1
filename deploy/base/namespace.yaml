apiVersion: v1
kind: Namespace
metadata:
  name: flotilla
  labels: {pod-security.kubernetes.io/enforce: restricted}
