"""One installation on the node, as its user sees it: namespaces, a repository, Applications, Pods."""

from __future__ import annotations

import contextlib
import json
import shutil
import subprocess
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import Json, Repo, dig, manifest, wait_for
from lab.api import resource_path
from lab.audit import AuditReader
from lab.installation import IN_CLUSTER
from lab.tools import search_path

from . import cluster
from .cluster import RUN
from .images import PAUSE

SOURCES = "sources.default.svc.cluster.local"
REFRESH = "argocd.argoproj.io/refresh"
# An emulated CPU is tens of times slower than a real one.
PATIENCE_S = 900
CONFINED = {
    "runAsNonRoot": True,
    "runAsUser": 999,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def workload(name: str, **spec: Any) -> str:
    """A Deployment whose Pod really starts."""
    pod = {"containers": [{"name": "main", "image": PAUSE, "securityContext": CONFINED}]} | spec
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return manifest(
        "apps/v1", "Deployment", name, spec={"selector": {"matchLabels": {"app": name}}, "template": template}
    )


def is_ready(pod: Json) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in dig(pod, "status.conditions", []))


class Site:
    """The engine goes in `namespace`, and deploys to `shop`. Both enforce the `restricted` Pod Security level."""

    def __init__(self, namespace: str, folder: Path) -> None:
        self.api, self.namespace, self.dir = cluster.connect(), namespace, folder
        self.env = {"PATH": search_path(), "HOME": str(folder), "KUBECONFIG": f"{RUN}/super-admin.conf"}
        self.clear()
        for name in namespace, "shop", "jobs":
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            self.api.create(resource_path("namespaces"), {"metadata": {"name": name, "labels": labels}})
        name = uuid.uuid4().hex
        self.repo = Repo(RUN / "git" / name, f"git://{SOURCES}/{name}")
        self.audit = AuditReader(RUN / "audit", namespace)

    def clear(self) -> None:
        """Removes the installation before this one, which stays until now so that a failure can be looked into."""

        def namespaces() -> list[str]:
            names = self.api.names(resource_path("namespaces"))
            return [name for name in names if name != "default" and not name.startswith("kube-")]

        for name in namespaces():
            self.api.delete(resource_path("namespaces", name=name))
        self.wait("the end of the namespaces", lambda: not namespaces())
        for resource in "customresourcedefinitions", "clusterrolebindings", "clusterroles":
            for name in self.api.names(resource_path(resource)):
                if resource == "customresourcedefinitions" or name.startswith(("flotilla", "argocd")):
                    self.run("kubectl", "delete", resource, name)

    def run(self, *argv: Any, stdin: str = "") -> subprocess.CompletedProcess[str]:
        program = shutil.which(argv[0], path=self.env["PATH"])
        done = subprocess.run(
            [str(a) for a in (program, *argv[1:])],
            input=stdin,
            env=self.env,
            cwd=self.dir,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0, f"{argv}: {done.stdout}{done.stderr}"
        return done

    def kubectl(self, *args: Any, stdin: str = "") -> str:
        return self.run("kubectl", "-n", self.namespace, *args, stdin=stdin).stdout

    def helm(self, name: str, chart: Path, values: Json, *flags: Any) -> str:
        """Installs or upgrades, and returns Helm's warnings."""
        command = ["helm", "upgrade", "--install", name, chart, "-n", self.namespace, *flags, "-f", "-"]
        return self.run(*command, stdin=json.dumps(values)).stderr

    def get(self, resource: str, name: str, namespace: str = "shop") -> Any:
        return self.api.get(resource_path(resource, namespace, name))

    def items(self, resource: str, namespace: str = "shop") -> list[Json]:
        return list(self.get(resource, "", namespace)["items"])

    def wait(self, what: str, check: Callable[[], Any]) -> Any:
        return wait_for(what, check, PATIENCE_S, step=0.5)

    def pods(self, role: str = "") -> list[Json]:
        """The engine's Pods that have this in their names."""
        return [pod for pod in self.items("pods", self.namespace) if role in pod["metadata"]["name"]]

    def wait_rolled_out(self) -> None:
        """Until every Pod of the engine is of the latest template and Ready, and no other is left."""

        def done() -> bool:
            sets = self.items("deployments", self.namespace) + self.items("statefulsets", self.namespace)
            current = all(
                dig(item, "status.observedGeneration") == item["metadata"]["generation"]
                and dig(item, "status.updatedReplicas", 0) == item["spec"]["replicas"]
                for item in sets
            )
            pods = self.pods()
            steady = all(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods)
            return current and steady and len(pods) == sum(item["spec"]["replicas"] for item in sets)

        self.wait("the rollout", done)

    def restarts(self, role: str = "") -> int:
        return sum(int(c["restartCount"]) for pod in self.pods(role) for c in pod["status"]["containerStatuses"])

    def refusals(self) -> list[str]:
        return [f"{event.verb} {event.uri}" for event in self.audit.events() if event.code == 403]

    def app(self, name: str, **source: Any) -> None:
        """An automated Application, by default of the repository's folder of that name."""
        anywhere = {"sourceRepos": ["*"], "destinations": [{"server": IN_CLUSTER, "namespace": "shop"}]}
        project = manifest("argoproj.io/v1alpha1", "AppProject", "shop", spec=anywhere)
        self.api.apply(resource_path("appprojects", self.namespace, "shop"), project)
        spec = {
            "project": "shop",
            "source": source if "repoURL" in source else {"repoURL": self.repo.url, "path": name} | source,
            "destination": {"server": IN_CLUSTER, "namespace": "shop"},
            "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
        }
        # The refresh makes the repo-server look for a commit that is newer than the one it knows.
        app = manifest("argoproj.io/v1alpha1", "Application", name, {REFRESH: "normal"}, spec=spec)
        self.api.create(resource_path("applications", self.namespace), json.loads(app))

    def status(self, name: str, path: str, default: Any = None) -> Any:
        return dig(self.get("applications", name, self.namespace), f"status.{path}", default)

    def refresh(self, name: str, how: str = "normal") -> None:
        """Returns once the controller has compared the Application anew."""
        path = resource_path("applications", self.namespace, name)
        self.api.merge(path, {"metadata": {"annotations": {REFRESH: how}}})
        self.wait(
            f"the refresh of {name}", lambda: REFRESH not in self.api.get(path)["metadata"].get("annotations", {})
        )

    def wait_synced(self, *names: str) -> None:
        wanted = {"sync.status": "Synced", "health.status": "Healthy", "operationState.phase": "Succeeded"}

        def synced(name: str) -> bool:
            status = self.get("applications", name, self.namespace).get("status")
            return all(dig(status, path) == value for path, value in wanted.items())

        self.wait(f"the sync of {', '.join(names)}", lambda: all(map(synced, names)))

    def describe(self) -> str:
        """For the report of a failure."""
        apps = "jsonpath={range .items[*]}{.metadata.name} {.status.sync.status} {.status.health.status} "
        apps += '{.status.conditions} {.status.operationState.message}{"\\n"}{end}'
        commands = [["get", "pods", "-A"], ["get", "applications", "-o", apps]]
        commands.append(["get", "events", "-A", "--field-selector=type=Warning"])
        commands += [
            ["logs", pod["metadata"]["name"], "--all-containers", "--prefix", "--tail=20"] for pod in self.pods()
        ]
        parts = []
        for command in commands:
            with contextlib.suppress(AssertionError):
                parts.append(self.kubectl(*command))
        return "\n".join(parts)
