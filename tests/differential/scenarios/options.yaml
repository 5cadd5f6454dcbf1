create-namespace:
  namespace: absent
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [CreateNamespace=true]}
    - sync: {syncOptions: [CreateNamespace=true]}

managed-namespace:
  namespace: absent
  app: {syncPolicy: {managedNamespaceMetadata: {labels: {team: one, old: x}, annotations: {note: hello}}}}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [CreateNamespace=true]}
    - spec: {syncPolicy: {managedNamespaceMetadata: {labels: {team: two, old: null}}}}
    - sync: {syncOptions: [CreateNamespace=true]}

server-side-apply:
  app: {syncPolicy: {syncOptions: [ServerSideApply=true]}}
  steps:
    - commit: {ConfigMap/a: {data: {old: x}}, Deployment/web: , Secret/out: {options: ServerSideApply=false}}
    - sync: {syncOptions: [ServerSideApply=true]}
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [ServerSideApply=true]}

server-side-migration:
  steps:
    - create: {ConfigMap/a: {data: {stale: x}}}
      manager: kubectl-client-side-apply
    - commit: {ConfigMap/a: {options: ServerSideApply=true}}
    - sync: {}

server-side-no-migration:
  steps:
    - create: {ConfigMap/a: {data: {stale: x}}}
      manager: kubectl-client-side-apply
    - commit: {ConfigMap/a: {options: ServerSideApply=true}}
    - sync: {syncOptions: [ClientSideApplyMigration=false]}

replace:
  intended:
    managers: Flotilla writes as argocd-controller in every mode; Argo CD's replace uses its program's name.
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [Replace=true]}
    - edit: {ConfigMap/a: {data: {theirs: lost}}}
    - sync: {syncOptions: [Replace=true]}

replace-and-force:
  intended:
    managers: Flotilla writes as argocd-controller in every mode; Argo CD's replace uses its program's name.
  steps:
    - commit: {ConfigMap/a: {immutable: true, options: "Replace=true,Force=true"}}
    - sync: {}
    - commit: {ConfigMap/a: {immutable: true, options: "Replace=true,Force=true", data: {key: changed}}}
    - sync: {}

immutable-then-force:
  steps:
    - commit: {ConfigMap/a: {immutable: true}}
    - sync: {}
    - commit: {ConfigMap/a: {immutable: true, data: {key: changed}}}
    - sync: {}
    - sync: {syncStrategy: {apply: {force: true}}}

no-validation:
  steps:
    - commit: {ConfigMap/a: {dta: {key: value}, options: Validate=false}}
    - sync: {}

skip-dry-run:
  steps:
    - commit: {ConfigMap/a: , Widget/w: {options: SkipDryRunOnMissingResource=true}}
    - sync: {}

prune-false:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: {options: Prune=false}}
    - sync: {}
    - commit: {ConfigMap/b: gone}
    - sync: {prune: true}

prune-confirm:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: {options: Prune=confirm}}
    - sync: {}
    - commit: {ConfigMap/b: gone}
    - sync: {prune: true}
      until: pruning confirmation
    - approve:

prune-last:
  steps:
    - commit: {ConfigMap/old: }
    - sync: {}
    - commit: {ConfigMap/old: gone, Deployment/web: }
    - sync: {prune: true, syncOptions: [PruneLast=true]}

prune-orphans-children:
  steps:
    - commit: {ConfigMap/a: , Deployment/web: }
    - sync: {}
    - commit: {Deployment/web: gone}
    - sync: {prune: true, syncOptions: [PrunePropagationPolicy=orphan]}

out-of-sync-only:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: {data: {key: changed}}}
    - sync: {syncOptions: [ApplyOutOfSyncOnly=true]}

respect-ignored:
  app: {ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}]}
  steps:
    - commit: {Deployment/web: }
    - sync: {}
    - edit: {Deployment/web: {spec: {replicas: 2}}}
    - sync: {syncOptions: [RespectIgnoreDifferences=true]}
    - sync: {}

shared-resource:
  beside: another
  steps:
    - create: {ConfigMap/a: {annotations: {argocd.argoproj.io/tracking-id: "another:/ConfigMap:$NS/a"}}}
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [FailOnSharedResource=true]}
    - sync: {}

ignore-extraneous:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: {annotations: {argocd.argoproj.io/compare-options: IgnoreExtraneous}}}
    - sync: {}
    - commit: {ConfigMap/b: gone}

ignore-by-jq-and-manager:
  app:
    ignoreDifferences:
      - {kind: ConfigMap, name: a, jqPathExpressions: [.data.key]}
      - {kind: ConfigMap, name: b, managedFieldsManagers: [person]}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: , ConfigMap/c: }
    - sync: {}
    - edit: {ConfigMap/a: {data: {key: x}}, ConfigMap/b: {data: {key: x}}, ConfigMap/c: {data: {key: x}}}

no-false-drift:
  steps:
    - commit:
        Secret/s: {stringData: {extra: text}}
        Deployment/web:
          spec: {paused: false, template: {spec: {containers: [{name: main, image: example.invalid/app:1, env: [],
                                                                resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]}}}
    - sync: {}

prune-waits-for-finalizer:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/held: {metadata: {finalizers: [example.com/hold]}}}
    - sync: {}
    - commit: {ConfigMap/held: gone, Secret/later: {wave: 1}}
    - sync: {prune: true, syncOptions: [PrunePropagationPolicy=background]}
      until: waiting for deletion
    - edit: {ConfigMap/held: {metadata: {finalizers: null}}}

server-side-takes-conflicts:
  steps:
    - create: {ConfigMap/a: {data: {key: theirs, more: kept}}}
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [ServerSideApply=true]}

force-a-job:
  steps:
    - commit: {Job/once: {options: Force=true}}
    - sync: {}
    - commit: {Job/once: {options: Force=true, spec: {template: {spec: {containers: [{name: main, image: "example.invalid/app:2"}]}}}}}
    - sync: {}

server-side-immutable:
  steps:
    - commit: {ConfigMap/a: {immutable: true, options: ServerSideApply=true}}
    - sync: {}
    - commit: {ConfigMap/a: {immutable: true, options: ServerSideApply=true, data: {key: changed}}}
    - sync: {}

server-side-after-client-side:
  steps:
    - commit: {ConfigMap/a: {data: {old: x}}}
    - sync: {}
    - commit: {ConfigMap/a: {options: ServerSideApply=true}}
    - sync: {}

server-side-dry-run:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {dryRun: true, syncOptions: [ServerSideApply=true]}

server-side-unknown-field:
  steps:
    - commit: {ConfigMap/a: {dta: {key: value}}}
    - sync: {syncOptions: [ServerSideApply=true]}

server-side-respects-ignored:
  app:
    syncPolicy: {syncOptions: [ServerSideApply=true]}
    ignoreDifferences: [{group: "*", kind: "*", jsonPointers: [/data/key]}]
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [ServerSideApply=true]}
    - edit: {ConfigMap/a: {data: {key: edited}}}
    - commit: {ConfigMap/a: {data: {more: x}}}
    - sync: {syncOptions: [ServerSideApply=true, RespectIgnoreDifferences=true]}

replace-a-service:
  intended:
    managers: Flotilla writes as argocd-controller in every mode; Argo CD's replace uses its program's name.
  steps:
    - commit: {Service/web: }
    - sync: {}
    - commit: {Service/web: {options: Replace=true, spec: {ports: [{port: 81}]}}}
    - sync: {}

managed-namespace-exists:
  app: {syncPolicy: {managedNamespaceMetadata: {labels: {team: one}}}}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - sync: {syncOptions: [CreateNamespace=true]}

server-side-after-kubectl:
  steps:
    - create: {ConfigMap/a: {data: {stale: x}, annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}}
      manager: kubectl-client-side-apply
    - commit: {ConfigMap/a: {options: ServerSideApply=true}}
    - sync: {syncOptions: [ClientSideApplyMigration=false]}
