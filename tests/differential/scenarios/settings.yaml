annotation-and-label:
  settings: customized
  steps:
    - commit: {Secret/a: , Secret/b: }
    - sync: {}
    - commit: {Secret/b: gone}
    - sync: {prune: true}

excluded-kind:
  settings: customized
  steps:
    - commit: {Secret/a: , ServiceAccount/bot: }
    - sync: {}

global-project:
  settings: customized
  project: {labels: {tier: restricted}}
  steps:
    - commit: {ConfigMap/a: , Secret/s: }
    - sync: {}

ignored-by-settings:
  settings: customized
  steps:
    - commit: {Secret/s: {metadata: {labels: {anywhere: one}}}, Deployment/web: }
    - sync: {}
    - edit: {Secret/s: {metadata: {labels: {anywhere: two}}}, Deployment/web: {spec: {replicas: 0}}}
    - edit: {Secret/s: {data: {key: b3RoZXI=}}}

lua-statuses:
  settings: customized
  compare: [health]
  steps:
    - commit: {ConfigMap/a: , Service/web: }
    - sync: {}
    - edit: {ConfigMap/a: {data: {key: Degraded}}}
    - edit: {ConfigMap/a: {data: {key: NoSuchStatus}}}

lua-fails:
  settings: customized
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - edit: {ConfigMap/a: {data: {key: crash}}}
    - edit: {ConfigMap/a: {data: {key: value}}}
    - edit: {ConfigMap/a: {data: {key: library}}}

lua-holds-a-wave:
  settings: customized
  steps:
    - commit: {ConfigMap/gate: {data: {key: Progressing}}, Secret/next: {wave: 1}}
    - sync: {}
      until: waiting for healthy state
    - edit: {ConfigMap/gate: {data: {key: Healthy}}}

lua-by-wildcard:
  settings: customized
  compare: [health]
  steps:
    - create: {CustomResourceDefinition/widgets.$NS.example.com: }
    - commit: {Widget/w: {spec: {size: 2}}}
    - sync: {}

impersonation:
  settings: impersonating
  project: &deployer
    destinationServiceAccounts:
      - {server: "*", namespace: elsewhere, defaultServiceAccount: nobody}
      - {server: "*", namespace: "s*", defaultServiceAccount: deployer}
  steps:
    - create: &configmaps-only
        Role/deployer: {rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
        RoleBinding/deployer: {subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}
    - commit: {ConfigMap/a: }
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]

impersonation-refused:
  settings: impersonating
  project: *deployer
  steps:
    - create: *configmaps-only
    - commit: {ConfigMap/a: , Secret/s: }
    - sync: {}

impersonation-without-account:
  settings: impersonating
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}

tracking-by-label:
  settings: impersonating
  project: *deployer
  steps:
    - create: *configmaps-only
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - commit: {ConfigMap/b: gone}
    - sync: {prune: true}

kind-not-included:
  settings: impersonating
  project: *deployer
  steps:
    - create: *configmaps-only
    - commit: {ConfigMap/a: , Service/web: }
    - sync: {}
