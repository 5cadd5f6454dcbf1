# Prometheus rules. They keep installations apart by the scrape's `namespace` label, if there is one; an Application's own
# namespace is then `exported_namespace`. A counter appears with its first increment, which increase() cannot see, so the
# rules that must catch the first one also look for a series that is new.
groups:
  - name: flotilla-shards
    rules:
      - alert: FlotillaDown
        expr: absent(flotilla_shard_active == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No shard is active, so nothing is deployed.
      - alert: FlotillaApplicationsUnowned
        expr: sum by (namespace) (flotilla_shard_slots) < 1024
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The shards that answer own {{ $value }} of 1024 slots. See `flotilla shards`.
      - alert: FlotillaShardInactive
        expr: flotilla_shard_active == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Shard {{ $labels.instance }} does no work. Its /readyz says why.
      - alert: FlotillaShardUnstable
        expr: sum by (instance) (increase(flotilla_shard_incidents_total{kind=~"lapsed|lease_lost"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Shard {{ $labels.instance }} keeps losing its Lease. It is short of CPU, or the API server is slow.
      - alert: FlotillaBesideArgoCD
        expr: max by (namespace) (flotilla_standing_still) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Flotilla stands still, because Argo CD's controller writes to the same Applications. Stop one of them.
      - alert: FlotillaBacklog
        expr: workqueue_depth{name="app_reconciliation_queue"} > 100 and on (instance) flotilla_shard_active
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Applications wait for shard {{ $labels.instance }}. Add a shard."
      - alert: FlotillaClusterUnreachable
        expr: max by (namespace, server) (argocd_cluster_connection_status) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No shard reaches cluster {{ $labels.server }}.

  # Aggregated, so that an alert outlasts a handover. Only shards count: a shadow has no flotilla_shard_active.
  - name: flotilla-applications
    rules:
      - alert: FlotillaApplicationUnknown
        expr: |
          max by (namespace, exported_namespace, name) (
            argocd_app_info{sync_status="Unknown"} and on (instance) flotilla_shard_active)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} cannot be compared. See `flotilla explain {{ $labels.name }}`."
      - alert: FlotillaApplicationOutOfSync
        expr: |
          max by (namespace, exported_namespace, name) (
            argocd_app_info{sync_status="OutOfSync", autosync_enabled="true"} and on (instance) flotilla_shard_active)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is automated, yet stays OutOfSync. See `flotilla explain {{ $labels.name }}`."
      - alert: FlotillaApplicationDegraded
        expr: |
          max by (namespace, exported_namespace, name) (
            argocd_app_info{health_status="Degraded"} and on (instance) flotilla_shard_active)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is Degraded."
      - alert: FlotillaSyncFailed
        expr: |
          max by (namespace, exported_namespace, name) (
            increase(argocd_app_sync_total{phase=~"Failed|Error"}[15m]) > 0
            or (argocd_app_sync_total{phase=~"Failed|Error"} unless argocd_app_sync_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: A sync of {{ $labels.name }} failed.
      - alert: FlotillaShadowDisagrees
        expr: max by (namespace, exported_namespace, name) (flotilla_shadow_difference) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The shadow judges {{ $labels.name }} differently from Argo CD.

  - name: flotilla-rendering
    rules:
      - alert: FlotillaRepositoryUnreachable
        expr: sum by (repo) (increase(argocd_git_lsremote_fail_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Listing {{ $labels.repo }} keeps failing, so its commits may go unseen.
      - alert: FlotillaPluginQueueNeverEmpty
        expr: sum by (namespace, plugin) (flotilla_plugin_queue_depth) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Runs of plugin {{ $labels.plugin }} keep waiting. Raise its parallelism or the memory budget.
      - alert: FlotillaPluginKilled
        expr: |
          max by (namespace, plugin, reason) (
            increase(flotilla_plugin_kills_total[15m]) > 0
            or (flotilla_plugin_kills_total unless flotilla_plugin_kills_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: A run of plugin {{ $labels.plugin }} passed its {{ $labels.reason }} limit.
