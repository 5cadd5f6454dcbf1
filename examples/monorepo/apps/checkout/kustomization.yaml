resources: [../../base]
namePrefix: checkout-
labels:
  - pairs: {app: checkout}
    includeSelectors: true
images:
  - {name: service, newName: registry.example/checkout, newTag: 1.0.0}
