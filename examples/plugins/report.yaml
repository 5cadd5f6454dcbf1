# Turns a file named `schedule` into a ConfigMap, slowly, and one run at a time.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: report
spec:
  generate:
    command:
      - sh
      - -c
      - |
        sleep 1
        printf '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "%s"}, "data": {"schedule": "%s"}}' \
          "${ARGOCD_APP_NAME:-report}" "$(cat schedule)"
  resources:
    memory_limit: 64Mi
    max_memory_limit: 256Mi
    parallelism: 1
