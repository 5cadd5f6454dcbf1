server-side-diff:
  app: {metadata: {annotations: {argocd.argoproj.io/compare-options: ServerSideDiff=true}}}
  steps:
    - commit: {ConfigMap/a: {data: {old: x}}, Service/web: }
    - sync: {syncOptions: [ServerSideApply=true]}
    - edit: {ConfigMap/a: {data: {theirs: kept}}}
    - commit: {ConfigMap/a: }

secret-string-data:
  intended: {live: A key that leaves stringData leaves the Secret. Argo CD keeps it.}
  steps:
    - commit: {Secret/s: {data: null, stringData: {one: a, two: b}}}
    - sync: {}
    - commit: {Secret/s: {data: null, stringData: {one: changed, two: b}}}
    - sync: {}
    - commit: {Secret/s: {data: null, stringData: {one: changed}}}
    - sync: {}

autoscaled:
  steps:
    - commit: {Deployment/web: {spec: {replicas: null}}}
    - sync: {}
    - edit: {Deployment/web: {spec: {replicas: 0}}}
    - sync: {}

lists-merge-by-key:
  steps:
    - commit: {Service/web: {spec: {ports: [{name: a, port: 80}, {name: b, port: 81}]}}}
    - sync: {}
    - edit: {Service/web: {spec: {ports: [{name: a, port: 80}, {name: b, port: 81}, {name: theirs, port: 82}]}}}
    - commit: {Service/web: {spec: {ports: [{name: b, port: 81}]}}}
    - sync: {}

custom-object-lists:
  steps:
    - create: {CustomResourceDefinition/widgets.$NS.example.com: }
    - commit: {Widget/w: {spec: {parts: [{name: a}]}}}
    - sync: {}
    - edit: {Widget/w: {spec: {parts: [{name: a, added: true}]}, status: {ready: true}}}
    - edit: {Widget/w: {spec: {parts: [{name: a}, {name: b}]}}}
    - sync: {}

claim-templates:
  steps:
    - commit:
        StatefulSet/db:
          spec:
            replicas: 0
            volumeClaimTemplates:
              - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}
    - sync: {}

respect-ignored-in-a-list:
  app:
    ignoreDifferences:
      - {kind: Service, jqPathExpressions: ['.spec.ports[] | select(.name == "a") | .targetPort']}
  steps:
    - commit: {Service/web: {spec: {ports: [{name: a, port: 80, targetPort: 1}, {name: b, port: 81, targetPort: 1}]}}}
    - sync: {}
    - edit: {Service/web: {spec: {ports: [{name: a, port: 80, targetPort: 2}, {name: b, port: 81, targetPort: 2}]}}}
    - sync: {syncOptions: [RespectIgnoreDifferences=true]}

jq-does-not-compile:
  app: {ignoreDifferences: [{kind: ConfigMap, jqPathExpressions: [".data | ["]}]}
  steps:
    - commit: {ConfigMap/a: }
    - sync: {}

owned-object-is-not-pruned:
  steps:
    - commit: {ConfigMap/a: , ConfigMap/b: }
    - sync: {}
    - edit: {ConfigMap/b: {metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Absent, name: x, uid: "1"}]}}}
    - commit: {ConfigMap/b: gone}
    - sync: {prune: true}
