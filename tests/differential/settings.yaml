# The installations that scenarios run in. $LAB is unique to a run.
default: {}

customized:
  projects:
    global:
      sourceRepos: []
      destinations: []
      clusterResourceWhitelist: []
      namespaceResourceBlacklist: [{group: "", kind: Secret}]
  argocd-cm:
    application.resourceTrackingMethod: annotation+label
    globalProjects: |
      - projectName: global
        labelSelector: {matchExpressions: [{key: tier, operator: In, values: [restricted]}]}
    resource.exclusions: |
      - {apiGroups: [""], kinds: [ServiceAccount], clusters: ["*"]}
    resource.compareoptions: "ignoreAggregatedRoles: true"
    resource.customizations.ignoreDifferences.all: "jsonPointers: [/metadata/labels/anywhere]"
    resource.customizations.ignoreDifferences.apps_Deployment: "managedFieldsManagers: [person]"
    resource.customizations.ignoreResourceUpdates.ConfigMap: "jsonPointers: [/data/noise]"
    resource.customizations.health.Service: |
      return {status = "Suspended", message = "port " .. obj.spec.ports[1].port}
    resource.customizations.health.ConfigMap: |
      if obj.data.key == "crash" then return obj.absent.field end
      if obj.data.key == "library" then return {status = "Healthy", message = string.upper("closed")} end
      if obj.data.key == "value" then return {status = "Healthy"} end
      return {status = obj.data.key, message = "as told"}
    resource.customizations: |
      "*.example.com/Widget":
        health.lua.useOpenLibs: true
        health.lua: |
          return {status = obj.spec.size > 1 and "Degraded" or "Healthy", message = string.format("size %d", obj.spec.size)}

impersonating:
  argocd-cm:
    application.sync.impersonation.enabled: "true"
    application.resourceTrackingMethod: label
    application.instanceLabelKey: lab.test/$LAB
    resource.inclusions: |
      - {apiGroups: [""], kinds: [ConfigMap, Secret, Namespace]}
