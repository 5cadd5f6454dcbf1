# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a sound fleet, with a handover, a short queue and an old failure, raises nothing
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_active{instance="a"}', values: 1+0x60}
      - {series: 'flotilla_shard_active{instance="b"}', values: 1+0x55 0 0 1 1 1}
      - {series: 'flotilla_shard_slots{instance="a"}', values: 512+0x60}
      - {series: 'flotilla_shard_slots{instance="b"}', values: 512+0x55 0 0 512 512 512}
      - {series: 'flotilla_shard_incidents_total{instance="a", kind="peer_expired"}', values: 0+1x60}
      - {series: 'flotilla_standing_still{instance="a"}', values: 0+0x60}
      - {series: 'workqueue_depth{instance="a", name="app_reconciliation_queue"}', values: 0+0x50 700+0x9}
      - {series: 'argocd_cluster_connection_status{instance="a", server="s"}', values: 1+0x60}
      - {series: 'argocd_app_info{instance="a", name="manual", sync_status="OutOfSync", autosync_enabled="false"}', values: 1+0x60}
      - {series: 'argocd_app_info{instance="shadow", name="web", sync_status="Unknown"}', values: 1+0x60}
      - {series: 'argocd_app_sync_total{instance="a", name="web", phase="Succeeded"}', values: 1+1x60}
      - {series: 'argocd_app_sync_total{instance="a", name="web", phase="Failed"}', values: 1+0x60}
      - {series: 'argocd_git_lsremote_fail_total{repo="r"}', values: 1+0x47 2+0x12}
      - {series: 'flotilla_plugin_queue_depth{plugin="p"}', values: 3+0x40 0 3+0x18}
      - {series: 'flotilla_plugin_kills_total{plugin="p", reason="memory"}', values: 1+0x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 57m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 60m, exp_samples: []}

  - name: no shard is left
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_active{instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: FlotillaDown, eval_time: 5m}
      - alertname: FlotillaDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No shard is active, so nothing is deployed."}

  - name: shards in trouble
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_active{instance="a"}', values: 1+0x30}
      - {series: 'flotilla_shard_active{instance="b"}', values: 0+0x30}
      - {series: 'flotilla_shard_slots{instance="a"}', values: 512+0x30}
      - {series: 'flotilla_shard_incidents_total{instance="b", kind="lapsed"}', values: 1+0x9 3+0x9 5+0x10}
      - {series: 'flotilla_standing_still{instance="a"}', values: 1+0x30}
      - {series: 'workqueue_depth{instance="a", name="app_reconciliation_queue"}', values: 300+0x30}
      - {series: 'argocd_cluster_connection_status{instance="a", server="s"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname, instance, server) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FlotillaApplicationsUnowned"}', value: 1}
          - {labels: '{alertname="FlotillaShardInactive", instance="b"}', value: 1}
          - {labels: '{alertname="FlotillaShardUnstable", instance="b"}', value: 1}
          - {labels: '{alertname="FlotillaBesideArgoCD"}', value: 1}
          - {labels: '{alertname="FlotillaBacklog", instance="a"}', value: 1}
          - {labels: '{alertname="FlotillaClusterUnreachable", server="s"}', value: 1}

  - name: Applications in trouble, one of them across a handover, and a first failure
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_active{instance="a"}', values: 1+0x35}
      - {series: 'flotilla_shard_active{instance="b"}', values: 1+0x35}
      - {series: 'argocd_app_info{instance="a", name="web", sync_status="OutOfSync", autosync_enabled="true"}', values: 1+0x19 stale}
      - {series: 'argocd_app_info{instance="b", name="web", sync_status="OutOfSync", autosync_enabled="true"}', values: _x20 1+0x15}
      - {series: 'argocd_app_info{instance="a", name="db", sync_status="Unknown", health_status="Degraded"}', values: 1+0x35}
      - {series: 'argocd_app_sync_total{instance="a", name="first", phase="Error"}', values: _x30 1+0x5}
      - {series: 'argocd_app_sync_total{instance="a", name="again", phase="Failed"}', values: 1+0x29 2+0x5}
      - {series: 'flotilla_shadow_difference{instance="shadow", name="web"}', values: 1+0x35}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="FlotillaApplicationOutOfSync", name="web"}', value: 1}
          - {labels: '{alertname="FlotillaApplicationUnknown", name="db"}', value: 1}
          - {labels: '{alertname="FlotillaApplicationDegraded", name="db"}', value: 1}
          - {labels: '{alertname="FlotillaSyncFailed", name="first"}', value: 1}
          - {labels: '{alertname="FlotillaSyncFailed", name="again"}', value: 1}
          - {labels: '{alertname="FlotillaShadowDisagrees", name="web"}', value: 1}

  - name: rendering in trouble
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_active{instance="a"}', values: 1+0x35}
      - {series: 'argocd_git_lsremote_fail_total{repo="r"}', values: 1+1x35}
      - {series: 'flotilla_plugin_queue_depth{plugin="p"}', values: 3+0x35}
      - {series: 'flotilla_plugin_kills_total{plugin="p", reason="memory"}', values: _x30 1+0x5}
    promql_expr_test:
      - expr: count by (alertname, repo, plugin) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="FlotillaRepositoryUnreachable", repo="r"}', value: 1}
          - {labels: '{alertname="FlotillaPluginQueueNeverEmpty", plugin="p"}', value: 1}
          - {labels: '{alertname="FlotillaPluginKilled", plugin="p"}', value: 1}
    alert_rule_test:
      - alertname: FlotillaPluginKilled
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, plugin: p, reason: memory}
            exp_annotations: {summary: A run of plugin p passed its memory limit.}
