apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    metadata:
      annotations:
        flotilla-agent-image: flotilla:0.1.0
        kubectl.kubernetes.io/default-container: argocd-repo-server
    spec:
      containers:
        # A stock repo-server would take a long queue for repeated failure, and stop asking for an hour.
        - name: argocd-repo-server
          env: [{name: ARGOCD_PAUSE_GEN_AFTER_FAILED_ATTEMPTS, value: "0"}]
        - name: flotilla-jobs
          image: flotilla:0.1.0
          args:
            - flotilla
            - cmp-server
            - --job-namespace=flotilla-jobs
            - --lease-namespace=flotilla-jobs
            - --job-callback-address=:8085
            - --metrics-port=8086
            - --logformat=json
          env:
            - name: FLOTILLA_JOB_AGENT_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['flotilla-agent-image']"}}
          ports:
            - {name: metrics-jobs, containerPort: 8086}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: flotilla-job-plugin, mountPath: /home/argocd/cmp-server/config}
            - {name: flotilla-jobs-tmp, mountPath: /tmp}
            # In this container alone: the others run what is in Git.
            - {name: flotilla-jobs-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: flotilla-job-plugin, configMap: {name: flotilla-job-plugin}}
        - {name: flotilla-jobs-tmp, emptyDir: {}}
        - name: flotilla-jobs-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
