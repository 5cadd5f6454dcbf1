apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: false}, x509: {clientCAFile: /mnt/ca.crt}}
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
# No image could be pulled again.
imageGCHighThresholdPercent: 100
imageGCLowThresholdPercent: 99
# For an emulated CPU: less polling, more patience.
runtimeRequestTimeout: 10m
volumeStatsAggPeriod: 30m
nodeStatusUpdateFrequency: 20s
