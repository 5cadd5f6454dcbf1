helm-source:
  app:
    source:
      helm: {releaseName: named, valuesObject: {one: object}, parameters: [{name: two, value: $ARGOCD_APP_NAME}]}
  steps:
    - commit: &chart
        Chart.yaml: "{apiVersion: v2, name: sample, version: 1.0.0}"
        values.yaml: "{one: default, two: default}"
        other.yaml: "{one: other}"
        templates/a.yaml: |
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: "{{ .Release.Name }}"}
          data: {one: "{{ .Values.one }}", two: "{{ .Values.two }}"}
        ConfigMap/outside-templates:
    - sync: {}

several-sources:
  app:
    syncPolicy: {automated: {}}
    sources:
      - {repoURL: $REPO, targetRevision: main, path: app, helm: {valueFiles: [$values/app/other.yaml]}}
      - {repoURL: $REPO, targetRevision: main, ref: values}
  steps:
    - commit: *chart
    - commit: {other.yaml: "{two: changed}"}

kustomize-source:
  app: {source: {kustomize: {namePrefix: blue-, commonLabels: {colour: blue}}}}
  steps:
    - commit: {ConfigMap/a: , kustomization.yaml: "resources: [configmap-a.json]"}
    - sync: {}
    - commit: {.argocd-source.yaml: "kustomize: {namePrefix: green-}"}
    - sync: {prune: true}

destination-by-name:
  app: {destination: {name: in-cluster, namespace: $NS}}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
    - spec: {destination: {name: no-such-cluster}}

destination-without-namespace:
  app: {destination: {server: "https://kubernetes.default.svc"}}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}
