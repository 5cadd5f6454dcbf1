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
  steps:
    - commit:
        ConfigMap/a:
        Job/before: {hook: PreDelete}
        Job/after: {hook: PostDelete, policy: HookSucceeded}
        Secret/helm: {annotations: {helm.sh/hook: post-delete}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]

pre-delete-hook-fails:
  intended:
    writes: A failed delete hook is created again and again, so the number of writes depends on timing.
    live: The failed hook comes and goes.
  steps:
    - commit: {ConfigMap/a: , Job/before: {hook: PreDelete, pods: fail}}
    - sync: {}
    - delete: [resources-finalizer.argocd.argoproj.io]
      until: DeletionError
