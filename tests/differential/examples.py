"""Syncs the Applications of a checkout of argocd-example-apps with both engines, and compares how they end."""

from __future__ import annotations

import fnmatch
import json
import re
import shutil
from pathlib import Path

from lab import ARGOCD, FLOTILLA, Json, Lab, Plane, Repo, dig, in_parallel, wait_for

from . import objects, observe, suite
from .scenario import Scenario

REMOTE = re.compile(r"^\s*(-|repository:)\s*['\"]?(https?://|oci://|github\.com/|git@)", re.MULTILINE)
CHILD = "example.guestbook"
ADDRESS = {"status": {"loadBalancer": {"ingress": [{"hostname": "example.invalid"}]}}}


def needs_internet(directory: Path) -> bool:
    recipes = [directory / name for name in ("Chart.yaml", "requirements.yaml", "kustomization.yaml")]
    return any(REMOTE.search(recipe.read_text()) for recipe in recipes if recipe.exists())


class Example(Scenario):
    def __init__(self, lab: Lab, name: str, number: int, repo: Repo) -> None:
        super().__init__(lab, name, number, {"steps": [{"commit": {}}, {"sync": {}}]})
        self.repo = repo

    def _commit(self, files: Json, _: Json) -> None:
        self.commits.append(self.repo.git("rev-parse", "HEAD"))
        source: Json = {}
        if self.name == "apps":
            # One child, from this copy of the repository and into the namespace that is compared.
            values = {
                "config": {"spec": {"source": {"repoURL": self.repo.url, "targetRevision": "main"}}},
                "applications": [{"name": "guestbook", "namespace": self.ns}],
            }
            source = {"helm": {"valuesObject": values}}
        self.lab.app(self.name, self.repo, self.name, self.ns, source, automated=False)

    def _give_addresses(self) -> None:
        """As a cloud's load balancer would."""
        services = [item for item in self.lab.items("services", self.ns) if item["spec"]["type"] == "LoadBalancer"]
        for resource, items in [("services", services), ("ingresses", self.lab.items("ingresses", self.ns))]:
            for item in items:
                if not dig(item, "status.loadBalancer.ingress"):
                    path = self.lab.path(resource, item["metadata"]["name"], self.ns)
                    self.lab.api.merge(f"{path}/status?fieldManager={observe.OTHER_MANAGERS[0]}", ADDRESS)

    def _is_done(self, app: Json | None, until: str | None) -> bool:
        self._give_addresses()
        has_child = self.name == "apps" and dig(app, "status.operationState")
        return super()._is_done(app, until) and (not has_child or self.lab.settled(CHILD))

    def _observe(self, app: Json | None, began: float) -> Json:
        child = self.lab.apps.get(CHILD) if self.name == "apps" else None
        for holder in (app, child):
            results = dig(holder, "status.operationState.syncResult.resources", [])
            for entry in dig(holder, "status.resources", []) + results:
                prefix = f"/apis/{entry['group']}" if entry.get("group") else "/api"
                plural = objects.plural(entry["kind"])
                self.collections[entry["kind"]] = f"{prefix}/{entry['version']}/namespaces/{self.ns}/{plural}"
        seen = super()._observe(app, began)
        if child:
            kept = observe.live_object(child, self._scrub) | observe.application(child)
            del kept["operation"]  # Argo CD may follow the sync with a needless self-heal, if its cache lags.
            seen["live"][f"Application/{CHILD}"] = json.loads(self._scrub(json.dumps(kept)))
        return seen


def _run(plane: Plane, engine: str, checkout: Path, names: list[str], expected: suite.Outcomes) -> suite.Outcomes:
    with Lab(plane) as lab:
        repo = lab.repo()
        shutil.copytree(checkout, repo.path, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        for template in repo.path.glob("apps/templates/*"):
            template.write_text(template.read_text().replace("namespace: argocd", f"namespace: {lab.ns}"))
        repo.commit({})
        suite.start_engine(lab, engine)
        examples = [Example(lab, name, number, repo) for number, name in enumerate(names)]
        outcomes = in_parallel(lambda example: example.play(expected.get(example.name)), examples)
    # The other engine needs the node ports that these Services hold.
    services = [lab.path("services", "", example.ns) for example in examples]
    wait_for("clean-up", lambda: not any(map(plane.api.names, services)), 300, 1)
    return dict(zip(names, outcomes, strict=True))


def compare(plane: Plane, checkout: Path, patterns: list[str]) -> dict[str, str]:
    """The differences for each example. Those under plugins/ need programs from the internet."""
    names = []
    for directory in sorted(checkout.iterdir()):
        if not directory.is_dir() or not any(fnmatch.fnmatch(directory.name, pattern) for pattern in patterns):
            continue
        if directory.name == "plugins" or needs_internet(directory):
            print(f"{directory.name}: skipped, as it needs the internet")
        elif not directory.name.startswith("."):
            names.append(directory.name)
    argocd = _run(plane, ARGOCD, checkout, names, {})
    flotilla = _run(plane, FLOTILLA, checkout, names, argocd)
    for name in names:
        end = flotilla[name][0] | flotilla[name][1]
        count = len(flotilla[name][1].get("live", {}))
        print(f"{name}: {end['status']}, operation {end['operation']['phase']}, {count} objects")
    return {name: suite.differences({}, argocd[name], flotilla[name]) for name in names}
