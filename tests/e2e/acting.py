"""Running the commands that act, and seeing what they did."""

from __future__ import annotations

import json
from typing import Any

from lab import Lab, Process, flotilla_binary


def results(lab: Lab, *arguments: Any, **options: Any) -> Any:
    return json.loads(lab.flotilla(*arguments, "-o", "json", **options).stdout)["applications"]


def refusal(lab: Lab, *arguments: Any, status: int = 1, **options: Any) -> str:
    done = lab.flotilla(*arguments, check=False, **options)
    assert done.returncode == status, done
    return done.stderr


def background(lab: Lab, *arguments: Any) -> Process:
    return lab.start(f"command-{len(lab.processes)}", [flotilla_binary(), *arguments])


def engine(lab: Lab) -> str:
    return f"system:serviceaccount:{lab.ns}:engine"


def deeds(lab: Lab) -> list[str]:
    return [e["message"] for e in lab.items("events", lab.ns) if e["source"].get("component") == "flotilla"]


def names(lab: Lab) -> set[str]:
    """Of the ConfigMaps. One that was deleted in the foreground lingers until the garbage collector has seen it."""
    found = [item["metadata"] for item in lab.items("configmaps")]
    return {metadata["name"] for metadata in found if "deletionTimestamp" not in metadata} - {"kube-root-ca.crt"}


def grant(lab: Lab, account: str, applications: list[str]) -> None:
    """Give a service account those verbs on Applications, and what the manual lists for Leases."""
    leases = ["get", "list", "create", "patch", "delete"]
    rules = [
        {"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": applications},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": leases},
    ]
    metadata, role = {"name": account}, {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": account}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": lab.ns}
    lab.create("roles", {"metadata": metadata, "rules": rules}, lab.ns)
    lab.create("rolebindings", {"metadata": metadata, "roleRef": role, "subjects": [subject]}, lab.ns)
    user = f"system:serviceaccount:{lab.ns}:{account}"
    lab.wait("the Role", lambda: lab.flotilla("history", "--all", "--as", user, check=False).returncode == 0)
