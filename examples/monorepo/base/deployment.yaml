apiVersion: apps/v1
kind: Deployment
metadata:
  name: service
spec:
  template:
    spec:
      containers:
        - name: main
          image: service
          resources:
            requests: {cpu: 0.1, memory: 64Mi}
