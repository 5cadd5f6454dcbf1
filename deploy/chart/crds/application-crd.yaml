# For clusters without Argo CD. Where its CRD is installed, keep that one: Flotilla works with either.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, singular: application, plural: applications, shortNames: [app, apps]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      # No status subresource: Argo CD's clients write the status with the rest of the object.
      additionalPrinterColumns:
        - {name: Sync Status, type: string, jsonPath: .status.sync.status}
        - {name: Health Status, type: string, jsonPath: .status.health.status}
        - {name: Revision, type: string, jsonPath: .status.sync.revision, priority: 10}
        - {name: Project, type: string, jsonPath: .spec.project, priority: 10}
      schema:
        openAPIV3Schema:
          description: Manifests in a repository, and where in a cluster they belong.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [project, destination]
              properties:
                project: {type: string}
                destination: {type: object, x-kubernetes-preserve-unknown-fields: true}
            operation: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
