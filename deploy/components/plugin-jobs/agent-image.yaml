# Lets `images` rewrite the annotation that --job-agent-image comes from.
images:
  - kind: Deployment
    path: spec/template/metadata/annotations/flotilla-agent-image
