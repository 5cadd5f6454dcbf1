# The format is described in docs/differential.md.
never-synced:
  steps:
    - commit: {ConfigMap/a: , Deployment/web: }

kind-order:
  steps:
    - commit: {Deployment/web: , Service/web: , ConfigMap/a: , Secret/s: , ServiceAccount/bot: , CronJob/nightly: }
    - sync: {}

sync-twice:
  steps:
    - commit: {ConfigMap/a: , Deployment/web: , Service/web: }
    - sync: {}
    - sync: {}

change-and-remove-field:
  steps:
    - commit: {ConfigMap/a: {data: {old: "1"}}, Deployment/web: {metadata: {labels: {tier: front}}}}
    - sync: {}
    - commit: {ConfigMap/a: {data: {new: "2"}}, Deployment/web: {spec: {replicas: 2}}}
    - sync: {}

foreign-fields-survive:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - edit: {ConfigMap/a: {data: {theirs: kept}}}
    - commit: {ConfigMap/a: {data: {key: changed}}}
    - sync: {}

adopt-existing:
  steps:
    - create: {ConfigMap/a: {data: {key: before, extra: kept}}}
    - commit: {ConfigMap/a: }
    - sync: {}

prune-off:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone}
    - sync: {}
    - sync: {prune: true}

prune-everything:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - commit: {ConfigMap/a: gone}
    - sync: {prune: true}

copied-tracking-id:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - create: {ConfigMap/copy: {annotations: {argocd.argoproj.io/tracking-id: "$APP:/ConfigMap:$NS/a"}}}
    - sync: {prune: true}

cluster-scoped:
  intended: &rbac
    writes: Argo CD writes each RBAC object twice, through `kubectl auth reconcile` and then an apply.
    managers: Without `kubectl auth reconcile`, only argocd-controller manages an RBAC object's fields.
  steps:
    - commit: {ClusterRole/$NS-reader: , ConfigMap/a: }
    - sync: {}
    - commit: {ClusterRole/$NS-reader: gone}
    - sync: {prune: true}

role-ref-changes:
  intended: *rbac
  steps:
    - commit: {Role/one: , Role/two: , RoleBinding/b: {roleRef: {name: one}}}
    - sync: {}
    - commit: {RoleBinding/b: {roleRef: {name: two}}}
    - sync: {}

dry-run:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: , ConfigMap/same: }
    - sync: {}
    - commit: {ConfigMap/a: {data: {key: changed}}, ConfigMap/b: gone, ConfigMap/c: {wave: 1}, Job/pre: {hook: PreSync}}
    - sync: {dryRun: true, prune: true}

selective:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: , Job/pre: {hook: PreSync}}
    - sync: {resources: [{kind: ConfigMap, name: b}]}

rollback:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - commit: {ConfigMap/a: {data: {key: second}}, Secret/b: }
    - sync: {}
    - sync: {revision: $COMMIT0, prune: true}

history-limit:
  app: {revisionHistoryLimit: 2}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - sync: {}
    - sync: {}

local-manifests:
  steps:
    - commit: {ConfigMap/a: }
    - sync:
        manifests: ['{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "local"}, "data": {"from": "laptop"}}']

refused-apply:
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}, Service/web: , ConfigMap/later: {wave: 1}}
    - sync: {}

unknown-field:
  steps:
    - commit: {ConfigMap/a: {dta: {key: value}}}
    - sync: {}

unknown-kind:
  steps:
    - commit: {ConfigMap/a: , Widget/w: }
    - sync: {}

missing-namespace:
  namespace: absent
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}

broken-commit:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone, broken.yaml: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n"}
    - sync: {prune: true}

missing-revision:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {revision: no-such-branch}

repeated-resource:
  steps:
    - commit:
        ConfigMap/a:
        z.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: last}}"
    - sync: {}

retry-until-limit:
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}}
    - sync: {}
      retry: {limit: 2, backoff: {duration: 1s, factor: 1}}

retry-succeeds:
  namespace: absent
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
      retry: {limit: 1, backoff: {duration: 25s, factor: 1}}
      until: Retrying attempt
    - create: {Namespace/$NS: }
      until: successfully synced

waves:
  steps:
    - commit: {ConfigMap/last: {wave: 5}, Deployment/web: , Service/first: {wave: -1}}
    - sync: {}

wave-waits-for-health:
  steps:
    - commit: {Deployment/web: {pods: wait}, ConfigMap/next: {wave: 1}}
    - sync: {}
      until: waiting for healthy state
    - terminate:
      until: terminated

wave-degraded:
  steps:
    - commit: {Job/migrate: {pods: fail}, ConfigMap/next: {wave: 1}}
    - sync: {}

prune-waves-mirrored:
  steps:
    - commit: {ConfigMap/keep: , ConfigMap/low: {wave: 1}, Secret/high: {wave: 2}}
    - sync: {}
    - commit: {ConfigMap/low: gone, Secret/high: gone}
    - sync: {prune: true}

namespace-before-its-users:
  namespace: absent
  steps:
    - commit: {Namespace/$NS: {wave: 3}, ConfigMap/a: }
    - sync: {}

crd-with-its-object:
  steps:
    - commit: {CustomResourceDefinition/widgets.$NS.example.com: {wave: 1}, Widget/w: }
    - sync: {}
    - commit: {Widget/w: {spec: {size: 2}}}
    - sync: {}

exported-manifest:
  intended:
    status: &exported A manifest that carries a last-applied annotation stays OutOfSync on Argo CD.
    resources: *exported
  steps:
    - commit:
        Service/web:
          metadata:
            creationTimestamp: "2020-01-01T00:00:00Z"
            annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"kind":"Service"}'}
          status: {loadBalancer: {}}
    - sync: {}
    - sync: {}

generate-name-without-hook:
  steps:
    - commit: {ConfigMap/a: , Secret/generated-: }
    - sync: {}

wrong-type:
  steps:
    - commit: {ConfigMap/a: , Service/web: {spec: {ports: eighty}}}
    - sync: {}

label-is-a-number:
  steps:
    - commit: {ConfigMap/a: {metadata: {labels: {version: 1}}}}

unserved-version:
  steps:
    - commit: {ConfigMap/a: , CronJob/old: {apiVersion: batch/v1beta1}}
    - sync: {}

terminate-between-retries:
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}}
    - sync: {}
      retry: {limit: 1, backoff: {duration: 1h, maxDuration: 1h}}
      until: Retrying attempt
    - terminate:

retry-takes-the-new-commit:
  intended:
    operation: Argo CD's copy of the request still names the revision that the retry has left behind.
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}}
    - sync: {revision: $COMMIT0}
      retry: {limit: 1, refresh: true, backoff: {duration: 20s, factor: 1}}
      until: Retrying attempt
    - commit: {ConfigMap/a: }
      until: successfully synced
