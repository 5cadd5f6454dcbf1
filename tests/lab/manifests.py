"""Small manifests to commit. Each is one YAML document, written as JSON; join several with "---\\n"."""

from __future__ import annotations

import json
from typing import Any

from .kubelet import FATE
from .util import Json

IMAGE = "registry.example/service:1.0.0"


def manifest(api_version: str, kind: str, name: str, annotations: Json | None = None, **fields: Any) -> str:
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {}) | fields.pop("metadata", {})
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields) + "\n"


def config_map(name: str, annotations: Json | None = None, **data: Any) -> str:
    return manifest("v1", "ConfigMap", name, annotations, data={key: str(value) for key, value in data.items()})


def _pod(name: str, image: str, fate: str, **spec: Any) -> Json:
    return {
        "metadata": {"labels": {"app": name}, "annotations": {FATE: fate}},
        "spec": {"containers": [{"name": "main", "image": image}]} | spec,
    }


def deployment(
    name: str, annotations: Json | None = None, *, replicas: int = 1, image: str = IMAGE, fate: str = "ok"
) -> str:
    return manifest(
        "apps/v1",
        "Deployment",
        name,
        annotations,
        spec={"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": _pod(name, image, fate)},
    )


def job(name: str, annotations: Json | None = None, *, fate: str = "ok") -> str:
    return manifest(
        "batch/v1",
        "Job",
        name,
        annotations,
        spec={"backoffLimit": 0, "template": _pod(name, IMAGE, fate, restartPolicy="Never")},
    )
