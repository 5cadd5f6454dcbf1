"""A checkout with a change under way, for `flotilla plan`."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from typing import Any

from .installation import IN_CLUSTER
from .manifests import manifest
from .repo import Repo
from .roles import Workbench
from .util import Json

URL = "https://git.example.invalid/org/fleet.git"
CASCADE = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}


def application(
    name: str,
    path: str = "",
    namespace: str = "dest",
    source: Json | None = None,
    metadata: Json | None = None,
    **spec: Any,
) -> str:
    """One that syncs and prunes by itself, from the directory of its name."""
    fields = {
        "project": "default",
        "source": {"repoURL": URL, "path": path or name, "targetRevision": "main"} | (source or {}),
        "destination": {"server": IN_CLUSTER, "namespace": namespace},
        "syncPolicy": {"automated": {"prune": True}},
    }
    return manifest("argoproj.io/v1alpha1", "Application", name, metadata=metadata or {}, spec=fields | spec)


def chart(path: str, values: str, template: str) -> dict[str, str]:
    return {
        f"{path}/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
        f"{path}/values.yaml": values,
        f"{path}/templates/all.yaml": template,
    }


def actions(plan: Json) -> dict[str, set[str]]:
    """By each Application's name, "ACTION NAME" for its resources."""
    return {
        app["name"].partition("/")[2]: {f"{r['action']} {r['name']}" for r in app["resources"]}
        for app in plan["applications"]
    }


def warnings(plan: Json, kind: str) -> list[str]:
    return [warning["message"] for warning in plan.get("warnings", []) if warning["type"] == kind]


class Checkout:
    """Its remote's main branch is where merge last left it."""

    def __init__(self, bench: Workbench, url: str = URL) -> None:
        self.bench, self.repo = bench, Repo(bench.dir / "checkout", url)
        self.repo.git("remote", "add", "origin", url)

    def merge(self, files: Mapping[str, str | None]) -> str:
        self.write(files)
        revision = self.repo.commit({})
        self.repo.git("update-ref", "refs/remotes/origin/main", revision)
        return revision

    def write(self, files: Mapping[str, str | None]) -> None:
        for name, text in files.items():
            path = self.repo.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink(missing_ok=True)
            else:
                path.write_text(text)

    def files(self) -> dict[str, bytes]:
        """All of them, those of .git too."""
        return {str(path): path.read_bytes() for path in self.repo.path.rglob("*") if path.is_file()}

    def run(self, *flags: Any, status: int = 0, cwd: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
        done = self.bench.flotilla("plan", *flags, check=False, cwd=self.repo.path / cwd, **options)
        if done.returncode != status:
            raise AssertionError(f"exit status {done.returncode}: {done.stderr}{done.stdout}")
        return done

    def plan(self, *flags: Any, **options: Any) -> Json:
        return dict(json.loads(self.run("-o", "json", *flags, **options).stdout))
