source-denied:
  project: {sourceRepos: ["*", "!git://127.0.0.1*/**"]}
  steps:
    - commit: {ConfigMap/a: }

destination-denied:
  project: {destinations: [{server: "*", namespace: elsewhere}]}
  steps:
    - commit: {ConfigMap/a: }

project-missing:
  app: {project: no-such-project}
  steps:
    - commit: {ConfigMap/a: }

object-outside-destinations:
  project: {destinations: [{server: "*", namespace: $NS}]}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/$NS: {metadata: {namespace: default}}}
    - sync: {}

cluster-kind-denied:
  project: {clusterResourceWhitelist: []}
  steps:
    - commit: {ConfigMap/a: , ClusterRole/$NS-reader: }
    - sync: {}

namespace-creation-denied:
  namespace: absent
  project: {clusterResourceWhitelist: []}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [CreateNamespace=true]}

forbidden-kind-is-not-pruned:
  project: {namespaceResourceBlacklist: [{group: "", kind: Secret}]}
  steps:
    - create: {Secret/s: {annotations: {argocd.argoproj.io/tracking-id: "$APP:/Secret:$NS/s"}}}
    - commit: {ConfigMap/a: }
    - sync: {prune: true}

deny-window:
  app: {syncPolicy: {automated: {}}}
  project: {syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*"]}]}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
      until: blocked by sync window

deny-window-allows-manual:
  app: {syncPolicy: {automated: {}}}
  project: {syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, namespaces: [$NS], manualSync: true}]}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}

orphans:
  project: {orphanedResources: {warn: true, ignore: [{kind: Secret}]}}
  steps:
    - create: {Secret/ignored: }
    - commit: {ConfigMap/a: }
    - create: {ConfigMap/stray: }

allow-window-opens:
  app: {syncPolicy: {automated: {}}}
  project: {syncWindows: [{kind: allow, schedule: "0 0 29 2 *", duration: 1s, clusters: ["https://*"], timeZone: Asia/Tokyo}]}
  steps:
    - commit: {ConfigMap/a: }
    - project: {syncWindows: [{kind: allow, schedule: "* * * * *", duration: 1h, clusters: ["https://*"]}]}
      until: Synced

window-needs-every-list:
  app: {syncPolicy: {automated: {}}}
  project:
    syncWindows:
      - {kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*"], namespaces: [elsewhere], andOperator: true}
  steps:
    - commit: {ConfigMap/a: }

cluster-object-denied-by-name:
  project: {clusterResourceBlacklist: [{group: "", kind: Namespace, name: "*-denied"}]}
  steps:
    - commit: {Namespace/$NS-denied: , ConfigMap/a: }
    - sync: {}

kind-not-whitelisted:
  project: {namespaceResourceWhitelist: [{group: "", kind: ConfigMap}]}
  steps:
    - commit: {ConfigMap/a: , Secret/s: }
    - sync: {}
    - sync: {resources: [{kind: ConfigMap, name: a}]}

only-scoped-clusters:
  project: {permitOnlyProjectScopedClusters: true}
  steps:
    - commit: {ConfigMap/a: }
