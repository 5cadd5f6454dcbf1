auto-rollout:
  app: {syncPolicy: {automated: {prune: true}}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - commit: {ConfigMap/a: {data: {key: changed}}, ConfigMap/b: gone}

auto-without-prune:
  app: {syncPolicy: {automated: {}}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - commit: {ConfigMap/b: gone}

auto-disabled:
  app: {syncPolicy: {automated: {enabled: false}}}
  steps:
    - commit: {ConfigMap/a: }

auto-leaves-drift:
  app: {syncPolicy: {automated: {}}}
  steps:
    - commit: {ConfigMap/a: }
    - edit: {ConfigMap/a: {data: {key: edited}}}

self-heal:
  app: {syncPolicy: {automated: {selfHeal: true}}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: , ConfigMap/pre: {hook: PreSync}}
    - edit: {ConfigMap/a: {data: {key: edited}}}
    - remove: [ConfigMap/b]
      until: Synced

auto-refuses-empty:
  app: {syncPolicy: {automated: {prune: true}}}
  steps:
    - commit: {ConfigMap/a: }
    - commit: {ConfigMap/a: gone}

auto-allows-empty:
  app: {syncPolicy: {automated: {prune: true, allowEmpty: true}}}
  steps:
    - commit: {ConfigMap/a: }
    - commit: {ConfigMap/a: gone}

auto-fails-once:
  app: {syncPolicy: {automated: {selfHeal: true}, retry: {limit: 0}}}
  steps:
    - commit: {ConfigMap/a: {data: {"not a key": x}}}
    - commit: {ConfigMap/a: }

auto-source-changes:
  app: {syncPolicy: {automated: {prune: true}}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - spec: {source: {directory: {exclude: "configmap-b.*"}}}

operation-events:
  compare: [events]
  app: {syncPolicy: {automated: {selfHeal: true}, retry: {limit: 0}}}
  steps:
    - commit: {ConfigMap/a: }
    - edit: {ConfigMap/a: {data: {key: edited}}}
    - commit: {ConfigMap/a: {data: {"not a key": x}}}

auto-keeps-prune-false:
  app: {syncPolicy: {automated: {prune: true}, syncOptions: [Prune=false]}}
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - commit: {ConfigMap/b: gone}
