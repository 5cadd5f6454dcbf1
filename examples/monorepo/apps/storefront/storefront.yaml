apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  greeting: Welcome aboard
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: {app: storefront}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 2
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: main
          image: registry.example/storefront:1.0.0
          envFrom:
            - configMapRef: {name: storefront}
