healthy-workloads:
  compare: [health]
  steps:
    - commit: {StatefulSet/db: , DaemonSet/agent: , Service/web: , Job/once: }
    - sync: {}

pod-crashes:
  compare: [health]
  steps:
    - commit: {Pod/fine: , Pod/crashing: {pods: fail}}
    - sync: {}

suspended:
  compare: [health]
  steps:
    - commit: {Deployment/web: {spec: {paused: true}}, Job/later: {spec: {suspend: true}}}
    - sync: {}

waits-for-the-cluster:
  compare: [health]
  steps:
    - commit: {Ingress/web: , PersistentVolumeClaim/data: , HorizontalPodAutoscaler/web: }
    - sync: {}
      until: Progressing
    - report:
        Ingress/web: {loadBalancer: {ingress: [{hostname: web.example.invalid}]}}
        PersistentVolumeClaim/data: {phase: Bound}
        HorizontalPodAutoscaler/web:
          {desiredReplicas: 1, conditions: [{type: AbleToScale, status: "False", reason: FailedGetScale, message: none}]}

health-check-ignored:
  steps:
    - commit: {Job/optional: {pods: fail, annotations: {argocd.argoproj.io/ignore-healthcheck: "true"}}, ConfigMap/a: }
    - sync: {}

partly-missing:
  compare: [health]
  steps:
    - commit: {ConfigMap/a: , Service/web: }
    - sync: {}
    - remove: [Service/web]
    - remove: [ConfigMap/a]
