hook-phases:
  steps:
    - commit: {Job/pre: {hook: PreSync}, Job/during: {hook: Sync}, Job/post: {hook: PostSync},
               Job/onfail: {hook: SyncFail}, ConfigMap/a: }
    - sync: {}

hook-recreated:
  steps:
    - commit: {Job/pre: {hook: PreSync}, ConfigMap/a: }
    - sync: {}
    - sync: {prune: true}

hook-generated-name:
  steps:
    - commit: {Job/migrate-: {hook: PreSync}, ConfigMap/a: }
    - sync: {}

hook-deleted-on-success:
  steps:
    - commit: {Job/pre: {hook: PreSync, policy: HookSucceeded}, Job/kept: {hook: PostSync, policy: HookFailed}, ConfigMap/a: }
    - sync: {}

hook-fails:
  steps:
    - commit: {Job/pre: {hook: PreSync, pods: fail, policy: HookSucceeded}, ConfigMap/a: }
    - sync: {}

hook-deleted-on-failure:
  steps:
    - commit: {Job/post: {hook: PostSync, pods: fail, policy: HookFailed}, ConfigMap/a: }
    - sync: {}

sync-fail-hook:
  steps:
    - commit: {Job/pre: {hook: PreSync, pods: fail}, Job/onfail: {hook: SyncFail}, ConfigMap/a: }
    - sync: {}

sync-fail-after-refused-apply:
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}, ConfigMap/onfail: {hook: SyncFail}}
    - sync: {}

hook-in-two-phases:
  steps:
    - commit: {ConfigMap/both: {hook: "PreSync,PostSync"}, ConfigMap/a: }
    - sync: {}

hook-waves:
  steps:
    - commit: {ConfigMap/second: {hook: PreSync, wave: 2}, Secret/first: {hook: PreSync, wave: 1}, ConfigMap/a: }
    - sync: {}

hook-skip:
  steps:
    - commit: {ConfigMap/skipped: {hook: Skip}, ConfigMap/a: }
    - sync: {}

hook-terminated:
  steps:
    - commit: {Job/pre: {hook: PreSync, pods: wait}, ConfigMap/a: }
    - sync: {}
      until: waiting for completion of hook
    - terminate:

apply-strategy-skips-hooks:
  steps:
    - commit: {Job/pre: {hook: PreSync}, ConfigMap/a: }
    - sync: {syncStrategy: {apply: {}}}

hook-removed-from-git:
  steps:
    - commit: {ConfigMap/pre: {hook: PreSync}, ConfigMap/a: }
    - sync: {}
    - commit: {ConfigMap/pre: gone}
    - sync: {prune: true}

helm-hooks:
  steps:
    - commit:
        ConfigMap/late: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "2"}}
        Service/early: {annotations: {helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-weight: "-2"}}
        Secret/post: {annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: hook-succeeded}}
        ConfigMap/test: {annotations: {helm.sh/hook: test}}
        ConfigMap/plain: {annotations: {helm.sh/hook: crd-install}}
    - sync: {}

sync-fail-hook-fails:
  steps:
    - commit: {Job/pre: {hook: PreSync, pods: fail}, Job/onfail: {hook: SyncFail, pods: fail, wave: 1}, ConfigMap/a: }
    - sync: {}

hook-beside-a-refused-apply:
  steps:
    - commit: {Job/during: {hook: Sync}, ConfigMap/a: {data: {"not a key": x}}}
    - sync: {}

hook-is-refused:
  steps:
    - commit: {ConfigMap/pre: {hook: PreSync, data: {"not a key": x}}, Secret/a: }
    - sync: {}

hook-kept-between-syncs:
  steps:
    - commit: {ConfigMap/pre: {hook: PreSync, policy: HookFailed}, Secret/a: }
    - sync: {}
    - commit: {ConfigMap/pre: {hook: PreSync, policy: HookFailed, data: {key: changed}}}
    - sync: {}

hook-retried:
  intended:
    writes: &rerun Argo CD deletes the failed hook and fails again without running it; Flotilla runs it anew.
    live: *rerun
    managers: *rerun
    resources: *rerun
  steps:
    - commit: {Job/pre: {hook: PreSync, pods: fail}, ConfigMap/a: }
    - sync: {}
      retry: {limit: 1, backoff: {duration: 1s, factor: 1}}

post-sync-waits-for-health:
  steps:
    - commit: {Pod/web: {pods: wait}, ConfigMap/post: {hook: PostSync}}
    - sync: {}
      until: waiting for healthy state
    - edit: {Pod/web: {metadata: {labels: {lab/pod: ok}}}}

only-hooks:
  app: {syncPolicy: {automated: {}}}
  steps:
    - commit: {ConfigMap/pre: {hook: PreSync}}
    - sync: {}

unknown-hook-and-wave:
  steps:
    - commit: {ConfigMap/typo: {hook: Presync}, Secret/a: {wave: soon}, Service/b: {wave: " 1"}}
    - sync: {}
