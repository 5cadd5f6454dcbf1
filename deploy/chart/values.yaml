image:
  # No image is published: build the Dockerfile, and name your copy here.
  repository: flotilla
  # The chart's appVersion if empty.
  tag: ""
  pullSecrets: []

# The keys of argocd-cm.
settings: {}

rbac:
  # Where Applications may deploy in this cluster. If empty, anywhere. Otherwise Flotilla gets no cluster-wide right.
  namespaces: []
  # Further rules for those places, such as `impersonate` on serviceaccounts.
  extraRules: []

controller:
  # Each replica is a shard.
  replicas: 2
  args: []
  env: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

webhook:
  # Adds the Service RELEASE-webhook, at which a Git host reports pushes. Its secrets go in the Secret argocd-secret.
  enabled: false

repoServer:
  replicas: 1
  # Helm and Kustomize runs at once, and apart from them plugin runs. Request 100Mi more for each.
  parallelism: 2
  args: []
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

# Each plugin becomes a sidecar of the repo-server. `spec` is that of its ConfigManagementPlugin.
#   subst:
#     image: registry.example/subst:1.0       # not with spec.job, whose sidecar runs from Flotilla's image
#     spec: {generate: {command: [subst, render, .]}, resources: {memory_limit: 512Mi}}
#     resources: {limits: {memory: 2Gi}}      # of the sidecar; its memory budget follows from the limit
#     args: []
#     env: []
plugins: {}
# An existing namespace, other than the release's, for plugins that have spec.job.
jobNamespace: ""

networkPolicy:
  enabled: true
  # Who may read /metrics.
  metricsFrom: [{namespaceSelector: {}}]
  # The CIDR blocks from which the API server reaches Pods, as it does for `flotilla diff` and `explain`. Until they are
  # given, the controller's metrics port is open to every address.
  apiServerBlocks: []
