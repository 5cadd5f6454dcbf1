delete-without-finalizer:
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - delete: []

cascade-in-reverse-waves:
  steps:
    - commit: {ConfigMap/first: {wave: -1}, Deployment/web: , Secret/last: {wave: 1}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]

cascade-keeps-what-is-marked:
  steps:
    - commit:
        ConfigMap/a:
        ConfigMap/option: {options: Delete=false}
        ConfigMap/helm: {annotations: {helm.sh/resource-policy: keep}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io/background]

cascade-confirm:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: {options: Delete=confirm}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]
      until: deleting
    - approve:

delete-hooks:
  intended:
    managers: Flotilla writes as argocd-controller in every mode; Argo CD creates delete hooks under its program's name.
  steps:
    - commit:
        ConfigMap/a: {wave: 1}
        Job/before: {hook: PreDelete}
        Job/after: {hook: PostDelete, policy: HookSucceeded}
        Job/helm: {annotations: {helm.sh/hook: post-delete}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]

cascade-off-by-policy:
  app: {syncPolicy: {syncOptions: [Delete=false]}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io/foreground]
