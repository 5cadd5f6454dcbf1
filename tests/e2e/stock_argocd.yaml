# The little of a namespaced Argo CD install that deploy/components builds on. To test against the real one, set
# ARGOCD_MANIFESTS to its namespace-install.yaml.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: argocd-application-controller}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: argocd-repo-server}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: argocd-application-controller}
rules:
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [argoproj.io], resources: [applications, appprojects], verbs: [get, list, watch, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: argocd-application-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: argocd-application-controller}
subjects: [{kind: ServiceAccount, name: argocd-application-controller}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: argocd-application-controller}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: argocd-application-controller}}
  template:
    metadata: {labels: {app.kubernetes.io/name: argocd-application-controller}}
    spec:
      serviceAccountName: argocd-application-controller
      containers:
        - name: argocd-application-controller
          image: argocd:stock
          args: [/usr/local/bin/argocd-application-controller]
          env:
            - name: ARGOCD_APPLICATION_CONTROLLER_LOGLEVEL
              valueFrom: {configMapKeyRef: {name: argocd-cmd-params-cm, key: controller.log.level, optional: true}}
          ports: [{containerPort: 8082}]
          readinessProbe: {httpGet: {path: /healthz, port: 8082}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-repo-server}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: argocd-repo-server}}
  template:
    metadata: {labels: {app.kubernetes.io/name: argocd-repo-server}}
    spec:
      serviceAccountName: argocd-repo-server
      automountServiceAccountToken: false
      initContainers:
        - name: copyutil
          image: argocd:stock
          command: [sh, -ec]
          args:
            - |
              cp /usr/local/bin/argocd /var/run/argocd/argocd
              ln -sf argocd /var/run/argocd/argocd-cmp-server
          volumeMounts: [{name: var-files, mountPath: /var/run/argocd}]
      containers:
        - name: argocd-repo-server
          image: argocd:stock
          args: [/usr/local/bin/argocd-repo-server]
          ports: [{containerPort: 8081}, {containerPort: 8084}]
          livenessProbe: {httpGet: {path: "/healthz?full=true", port: 8084}}
          volumeMounts: [{name: tmp, mountPath: /tmp}, {name: plugins, mountPath: /home/argocd/cmp-server/plugins}]
      volumes: [{name: tmp, emptyDir: {}}, {name: plugins, emptyDir: {}}, {name: var-files, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: argocd-repo-server}
spec:
  selector: {app.kubernetes.io/name: argocd-repo-server}
  ports: [{port: 8081}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: argocd-repo-server-network-policy}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: argocd-repo-server}}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: argocd-application-controller}}}]
      ports: [{port: 8081}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: argocd-application-controller-network-policy}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: argocd-application-controller}}
  ingress: [{from: [{namespaceSelector: {}}], ports: [{port: 8082}]}]
