# Recorded from Argo CD by `scripts/differential --record`: what each step changed.
source-denied:
  - {"conditions": ["InvalidSpecError"], "live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "status": "Unknown Unknown"}
destination-denied:
  - {"conditions": ["InvalidSpecError"], "live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "status": "Unknown Unknown"}
project-missing:
  - {"conditions": ["InvalidSpecError"], "live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "status": "Unknown Unknown"}
object-outside-destinations:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync", "ConfigMap/$NS OutOfSync"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "one or more synchronization tasks are not valid", "phase": "Failed", "results": ["Sync - v1 ConfigMap default $NS SyncFailed - -"], "revision": "$COMMIT0"}}
cluster-kind-denied:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ClusterRole/$NS-reader Unknown", "ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "one or more synchronization tasks are not valid", "phase": "Failed", "results": ["Sync rbac.authorization.k8s.io v1 ClusterRole $NS $NS-reader SyncFailed - -"], "revision": "$COMMIT0"}}
namespace-creation-denied:
  - {"resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "one or more synchronization tasks are not valid", "phase": "Failed", "request": {"syncOptions": ["CreateNamespace=true"]}, "results": ["PreSync - v1 Namespace - $NS SyncFailed - -"], "revision": "$COMMIT0"}}
forbidden-kind-is-not-pruned:
  - {}
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}, "Secret/s": {"@installation-id": "$LAB", "@tracking-id": "forbidden-kind-is-not-pruned:/Secret:$NS/s", "data": {"key": "dmFsdWU="}, "type": "Opaque"}}, "managers": {"Namespace/$NS": "unknown:Update", "Secret/s": "person:Update"}, "resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"history": ["0 $COMMIT0"], "live": {"ConfigMap/a": {"@installation-id": "$LAB", "@tracking-id": "forbidden-kind-is-not-pruned:/ConfigMap:$NS/a", "applied": "757b146578", "data": {"key": "value"}}}, "managers": {"ConfigMap/a": "argocd-controller:Update"}, "operation": {"by": {"username": "person"}, "message": "successfully synced (all tasks run)", "phase": "Succeeded", "request": {"prune": true}, "results": ["Sync - v1 ConfigMap $NS a Synced - Running: configmap/a created"], "revision": "$COMMIT0"}, "resources": ["ConfigMap/a Synced"], "status": "Synced Healthy", "writes": ["create configmaps a"]}
deny-window:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "Sync operation blocked by sync window", "phase": "Running"}}
deny-window-allows-manual:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"history": ["0 $COMMIT0"], "live": {"ConfigMap/a": {"@installation-id": "$LAB", "@tracking-id": "deny-window-allows-manual:/ConfigMap:$NS/a", "applied": "eb41df1410", "data": {"key": "value"}}}, "managers": {"ConfigMap/a": "argocd-controller:Update"}, "operation": {"by": {"username": "person"}, "message": "successfully synced (all tasks run)", "phase": "Succeeded", "results": ["Sync - v1 ConfigMap $NS a Synced - Running: configmap/a created"], "revision": "$COMMIT0"}, "resources": ["ConfigMap/a Synced"], "status": "Synced Healthy", "writes": ["create configmaps a"]}
orphans:
  - {}
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}, "Secret/ignored": {"data": {"key": "dmFsdWU="}, "type": "Opaque"}}, "managers": {"Namespace/$NS": "unknown:Update", "Secret/ignored": "person:Update"}, "resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"conditions": ["OrphanedResourceWarning"], "live": {"ConfigMap/stray": {"data": {"key": "value"}}}, "managers": {"ConfigMap/stray": "person:Update"}}
allow-window-opens:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync"], "status": "OutOfSync Missing"}
  - {"history": ["0 $COMMIT0"], "live": {"ConfigMap/a": {"@installation-id": "$LAB", "@tracking-id": "allow-window-opens:/ConfigMap:$NS/a", "applied": "e41c6f6697", "data": {"key": "value"}}}, "managers": {"ConfigMap/a": "argocd-controller:Update"}, "operation": {"by": {"automated": true}, "message": "successfully synced (all tasks run)", "phase": "Succeeded", "request": {"revision": "$COMMIT0"}, "results": ["Sync - v1 ConfigMap $NS a Synced - Running: configmap/a created"], "retry": {"limit": 5}, "revision": "$COMMIT0"}, "resources": ["ConfigMap/a Synced"], "status": "Synced Healthy", "writes": ["create configmaps a"]}
window-needs-every-list:
  - {"history": ["0 $COMMIT0"], "live": {"ConfigMap/a": {"@installation-id": "$LAB", "@tracking-id": "window-needs-every-list:/ConfigMap:$NS/a", "applied": "f8df121c43", "data": {"key": "value"}}, "Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"ConfigMap/a": "argocd-controller:Update", "Namespace/$NS": "unknown:Update"}, "operation": {"by": {"automated": true}, "message": "successfully synced (all tasks run)", "phase": "Succeeded", "request": {"revision": "$COMMIT0"}, "results": ["Sync - v1 ConfigMap $NS a Synced - Running: configmap/a created"], "retry": {"limit": 5}, "revision": "$COMMIT0"}, "resources": ["ConfigMap/a Synced"], "status": "Synced Healthy", "writes": ["create configmaps a"]}
cluster-object-denied-by-name:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync", "Namespace/$NS-denied Unknown"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "one or more synchronization tasks are not valid", "phase": "Failed", "results": ["Sync - v1 Namespace $NS $NS-denied SyncFailed - -"], "revision": "$COMMIT0"}}
kind-not-whitelisted:
  - {"live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "resources": ["ConfigMap/a OutOfSync", "Secret/s Unknown"], "status": "OutOfSync Missing"}
  - {"operation": {"by": {"username": "person"}, "message": "one or more synchronization tasks are not valid", "phase": "Failed", "results": ["Sync - v1 Secret $NS s SyncFailed - -"], "revision": "$COMMIT0"}}
  - {"live": {"ConfigMap/a": {"@installation-id": "$LAB", "@tracking-id": "kind-not-whitelisted:/ConfigMap:$NS/a", "applied": "1ccdbaa457", "data": {"key": "value"}}}, "managers": {"ConfigMap/a": "argocd-controller:Update"}, "operation": {"by": {"username": "person"}, "message": "successfully synced (all tasks run)", "phase": "Succeeded", "request": {"resources": [{"kind": "ConfigMap", "name": "a"}]}, "results": ["Sync - v1 ConfigMap $NS a Synced - Running: configmap/a created"], "revision": "$COMMIT0"}, "resources": ["ConfigMap/a Synced", "Secret/s Unknown"], "status": "OutOfSync Healthy", "writes": ["create configmaps a"]}
only-scoped-clusters:
  - {"conditions": ["InvalidSpecError"], "live": {"Namespace/$NS": {"spec": "445c3ca8fd"}}, "managers": {"Namespace/$NS": "unknown:Update"}, "status": "Unknown Unknown"}
