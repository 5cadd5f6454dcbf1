# Swaps Argo CD's application controller. Each replica is then a shard.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - leases.yaml
patches:
  - target: {kind: StatefulSet, name: argocd-application-controller}
    patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: argocd-application-controller}
      spec:
        template:
          spec:
            containers:
              # Readiness stays on /healthz: /readyz fails beside a stock replica, which would stall this very rollout.
              - name: argocd-application-controller
                image: flotilla:0.1.0
                livenessProbe: {httpGet: {path: /healthz, port: 8082}, periodSeconds: 20, timeoutSeconds: 10}
  # `flotilla diff` and `explain` come through the API server, and the stock policy admits only Pods.
  - target: {kind: NetworkPolicy, name: argocd-application-controller-network-policy}
    patch: |
      - {op: add, path: /spec/ingress/-, value: {ports: [{port: 8082}]}}
