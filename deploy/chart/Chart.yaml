apiVersion: v2
name: flotilla
description: A GitOps engine that runs Argo CD's Applications, without Argo CD
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
