"""Expands a scenario's short descriptions of objects into manifests."""

from __future__ import annotations

import copy
from typing import Any

from lab import Json

ARGO = "argocd.argoproj.io/"
RBAC = "rbac.authorization.k8s.io"
SHORTHANDS = {"wave": "sync-wave", "hook": "hook", "policy": "hook-delete-policy", "options": "sync-options"}
RULES = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]


def merged(base: Any, patch: Any) -> Any:
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def _templates(name: str, group: str, fate: str) -> dict[str, tuple[str, Json]]:
    pod = {
        "metadata": {"labels": {"app": "sample"}, "annotations": {"lab/pod": fate}},
        "spec": {"containers": [{"name": "main", "image": "example.invalid/app:1"}]},
    }
    job = {"spec": {"backoffLimit": 0, "template": merged(pod, {"spec": {"restartPolicy": "Never"}})}}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": "reader"}],
    }
    workload = {"replicas": 1, "selector": {"matchLabels": {"app": "sample"}}, "template": pod}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scaler = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 3}
    backend = {"service": {"name": name, "port": {"number": 80}}}
    return {
        "ConfigMap": ("v1", {"data": {"key": "value"}}),
        "Secret": ("v1", {"data": {"key": "dmFsdWU="}}),
        "ServiceAccount": ("v1", {}),
        "Service": ("v1", {"spec": {"ports": [{"port": 80}]}}),
        "Namespace": ("v1", {}),
        "Deployment": ("apps/v1", {"spec": workload}),
        "StatefulSet": ("apps/v1", {"spec": workload}),
        "ReplicaSet": ("apps/v1", {"spec": workload}),
        "DaemonSet": ("apps/v1", {"spec": merged(workload, {"replicas": None})}),
        "Pod": ("v1", {"metadata": {"name": name, "labels": {"lab/pod": fate}}, "spec": pod["spec"]}),
        "PersistentVolumeClaim": ("v1", {"spec": claim}),
        "HorizontalPodAutoscaler": ("autoscaling/v2", {"spec": scaler}),
        "Ingress": ("networking.k8s.io/v1", {"spec": {"defaultBackend": backend}}),
        "Job": ("batch/v1", job),
        "CronJob": ("batch/v1", {"spec": {"schedule": "0 0 1 1 *", "jobTemplate": job}}),
        "Role": (f"{RBAC}/v1", {"rules": RULES}),
        "ClusterRole": (f"{RBAC}/v1", {"rules": RULES}),
        "RoleBinding": (f"{RBAC}/v1", binding),
        "CustomResourceDefinition": ("apiextensions.k8s.io/v1", {"spec": definition}),
        "Widget": (f"{group}/v1", {"spec": {"size": 1}}),
    }


def manifest(key: str, description: Json | None, namespace: str) -> Json:
    """key is Kind/name; a name that ends in a hyphen is a generateName. Each namespace has its own Widget kind."""
    kind, name = key.split("/")
    fields = dict(description or {})
    annotations = {ARGO + full: str(fields.pop(short)) for short, full in SHORTHANDS.items() if short in fields}
    annotations |= fields.pop("annotations", {})
    api_version, body = _templates(name, f"{namespace}.example.com", fields.pop("pods", "ok"))[kind]
    metadata: Json = {"generateName" if name.endswith("-") else "name": name}
    if annotations:
        metadata["annotations"] = annotations
    return dict(merged({"apiVersion": api_version, "kind": kind, "metadata": metadata} | body, fields))


def collection(key: str, namespace: str) -> str:
    """The API path of the objects of that kind."""
    sample = manifest(key, None, namespace)
    kind, version = sample["kind"], sample["apiVersion"]
    scope = "" if kind in ("Namespace", "ClusterRole", "CustomResourceDefinition") else f"/namespaces/{namespace}"
    return f"/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{plural(kind)}"


def plural(kind: str) -> str:
    return kind.lower() + ("es" if kind.endswith("s") else "s")
