crd-is-never-pruned:
  steps:
    - commit: {CustomResourceDefinition/widgets.$NS.example.com: , ConfigMap/a: }
    - sync: {}
    - commit: {CustomResourceDefinition/widgets.$NS.example.com: gone}
    - sync: {prune: true}
    - delete: [resources-finalizer.argocd.argoproj.io]

api-version-changes:
  steps:
    - commit: {HorizontalPodAutoscaler/web: {apiVersion: autoscaling/v1, annotations: &unjudged {argocd.argoproj.io/ignore-healthcheck: "true"}}}
    - sync: {}
    - commit: {HorizontalPodAutoscaler/web: {annotations: *unjudged}}
    - sync: {prune: true}

destination-namespace-changes:
  steps:
    - create: {Namespace/$NS-next: }
    - commit: {ConfigMap/a: }
    - sync: {}
    - spec: {destination: {namespace: $NS-next}}
    - sync: {prune: true}

managed-namespace-leaves-git:
  namespace: absent
  app: {syncPolicy: {managedNamespaceMetadata: {labels: {team: one}}}}
  steps:
    - commit: {Namespace/$NS: , ConfigMap/a: }
    - sync: {syncOptions: [CreateNamespace=true]}
    - commit: {Namespace/$NS: gone}
    - sync: {prune: true, syncOptions: [CreateNamespace=true]}

created-namespace-outlives-the-application:
  namespace: absent
  steps:
    - commit: {ConfigMap/a: }
    - sync: {syncOptions: [CreateNamespace=true]}
    - delete: [resources-finalizer.argocd.argoproj.io]

becomes-skipped:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: {hook: Skip}}
    - sync: {prune: true}

hook-becomes-plain:
  steps:
    - commit: {ConfigMap/a: , Secret/b: {hook: PreSync}}
    - sync: {}
    - commit: {Secret/b: }
    - sync: {prune: true}

selective-prune:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: , ConfigMap/c: }
    - sync: {}
    - commit: {ConfigMap/b: gone, ConfigMap/c: gone}
    - sync: {prune: true, resources: [{kind: ConfigMap, name: b, namespace: $NS}, {kind: ConfigMap, name: c, namespace: other}]}

selection-matches-nothing:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {resources: [{kind: ConfigMap, name: absent}]}

prune-protected-by-hand:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone}
    - edit: {ConfigMap/b: {metadata: {annotations: {argocd.argoproj.io/sync-options: "Validate=false, Prune=false"}}}}
    - sync: {prune: true}

prune-confirm-for-all:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone, Secret/s: }
    - sync: {prune: true, syncOptions: [Prune=confirm]}
      until: pruning confirmation
    - terminate:

prune-last-after-failure:
  steps:
    - commit: {ConfigMap/old: {options: PruneLast=true}}
    - sync: {}
    - commit: {ConfigMap/old: gone, Job/new: {pods: fail}}
    - sync: {prune: true}

no-prune-after-failed-hook:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone, Job/pre: {hook: PreSync, pods: fail}}
    - sync: {prune: true}

self-heal-prunes-a-stray:
  app: {syncPolicy: {automated: {prune: true, selfHeal: true}}}
  steps:
    - commit: {ConfigMap/a: }
    - create: {Secret/stray: {annotations: {argocd.argoproj.io/tracking-id: "$APP:/Secret:$NS/stray"}}}
      until: Synced

path-disappears:
  app: {syncPolicy: {automated: {prune: true, allowEmpty: true}}}
  steps:
    - commit: {ConfigMap/a: }
    - commit: {ConfigMap/a: gone, README: null}

owner-in-the-manifest:
  steps:
    - commit:
        ConfigMap/a:
        Secret/owned: {metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Absent, name: x, uid: "1"}]}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]

cascade-takes-hooks:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/pre: {hook: PreSync}, ConfigMap/kept: {options: Prune=false}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]
