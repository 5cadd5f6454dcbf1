"""A plan is what the controller then does: random commits to a mixed monorepo, judged by the audit log."""

import json
import os
import random
import time

from lab import config_map
from lab.plans import CASCADE, Checkout, application, chart, warnings

SEED, COMMITS = int(os.environ.get("PLAN_SEED", "1")), int(os.environ.get("PLAN_COMMITS", "14"))
LOOP = "{{ range $name, $v := .Values.maps }}\n---\n" + config_map("{{ $name }}", v="{{ $v }}") + "{{ end }}"
RANDOM = "\n---\n" + config_map("{{ .Release.Name }}-random", v="{{ randAlphaNum 12 }}")
ACTIONS = {"create": "create", "patch": "update", "update": "update", "delete": "prune"}


class Monorepo:
    """root renders the chart `children`, which renders plain, Kustomize and Helm Applications."""

    def __init__(self, lab, url, rng):
        self.lab, self.url, self.rng, self.serial, self.base = lab, url, rng, 0, 0
        self.apps, self.labels = {}, {}
        for kind in ("plain", "kustomize", "kustomize", "helm"):
            self.add_app(kind)

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial}"

    def any_app(self):
        return self.apps[self.rng.choice(sorted(self.apps))]

    def add_app(self, kind=None):
        name = self.fresh(kind or self.rng.choice(["plain", "kustomize", "helm"]))
        self.apps[name] = {self.fresh("map"): 0, self.fresh("map"): 0}

    def remove_app(self):
        if len(self.apps) > 3:
            del self.apps[self.rng.choice(sorted(self.apps))]

    def add(self):
        self.any_app()[self.fresh("map")] = 0

    def edit(self):
        maps = self.any_app()
        maps[self.rng.choice(sorted(maps))] += 1

    def remove(self):
        maps = self.any_app()
        return maps.popitem() if len(maps) > 1 else None

    def move(self):
        if moved := self.remove():
            self.any_app()[moved[0]] = moved[1]

    def edit_base(self):
        self.base += 1

    def edit_spec(self):
        name = self.rng.choice(sorted(self.apps))
        self.labels[name] = self.fresh("label")

    def change(self):
        edits = [self.add_app, self.remove_app, self.add, self.edit, self.remove, self.move, self.edit_base]
        for edit in self.rng.sample([*edits, self.edit_spec], 3):
            edit()

    def child(self, name, namespace):
        source = {"repoURL": self.url}
        if name in self.labels and name.startswith("kustomize"):
            source["kustomize"] = {"commonLabels": {"l": self.labels[name]}}
        metadata = CASCADE | {"labels": {"l": self.labels.get(name, "none")}}
        return application(name, namespace=namespace, source=source, metadata=metadata)

    def files(self):
        files = {"root/children.yaml": self.child("children", self.lab.ns)}
        files |= chart("children", "", "---\n".join(self.child(name, self.lab.dest) for name in self.apps))
        files |= {"base/kustomization.yaml": "resources: [b.yaml]\n", "base/b.yaml": config_map("b", v=self.base)}
        for name, maps in self.apps.items():
            plain = {f"{name}/{map_}.yaml": config_map(map_, v=v) for map_, v in maps.items()}
            if name.startswith("helm"):
                files |= chart(name, json.dumps({"maps": maps}), LOOP + RANDOM)
            elif name.startswith("kustomize"):
                files[f"{name}/own/kustomization.yaml"] = f"resources: [../../base]\nnamePrefix: {name}-\n"
                resources = ["own", *(f"{map_}.yaml" for map_ in maps)]
                files |= plain | {f"{name}/kustomization.yaml": json.dumps({"resources": resources})}
            else:
                files |= plain
        return files


def test_the_plan_is_what_the_controller_does(lab):
    remote = lab.repo()
    checkout, model = Checkout(lab, remote.url), Monorepo(lab, remote.url, random.Random(SEED))
    remote.git("config", "receive.denyCurrentBranch", "ignore")
    files = model.files()

    def merge():
        revision = checkout.merge({})
        checkout.repo.git("push", "-q", str(remote.path), "main")
        wanted = {"root", "children", *model.apps}
        for name in ("root", "children"):
            if name in lab.apps:
                lab.refresh(name)
            lab.wait_settled(name, revision)
        lab.wait("the Applications", lambda: set(lab.apps) == wanted)
        for name in model.apps:
            lab.refresh(name)
        specs = {app["metadata"]["name"]: app["spec"]["source"] for app in lab.items("applications")}

        def is_current(name):
            return lab.status(name, "sync.comparedTo.source") == specs[name] and lab.settled(name, revision)

        lab.wait("the fleet", lambda: all(map(is_current, wanted)))

    checkout.write(files)
    checkout.merge({})
    checkout.repo.git("push", "-q", str(remote.path), "main")
    lab.app("root", remote, "root", lab.ns)
    lab.up()
    merge()
    root = json.dumps(lab.apps["root"])
    seen = set()
    for commit in range(COMMITS):
        model.change()
        checkout.write(dict.fromkeys(files) | (files := model.files()))
        plan = checkout.plan("-n", lab.ns, "--applications", "-", stdin=root)
        assert plan["notCovered"] == []
        planned = {(r["action"], r["kind"], r["name"]) for app in plan["applications"] for r in app["resources"]}
        generated = {("update", "ConfigMap", text.split()[1].rstrip(":")) for text in warnings(plan, "generated")}
        planned |= {write for write in generated if ("create", *write[1:]) not in planned}
        since, specs = time.time(), {name: stated(app) for name, app in lab.apps.items()}
        merge()
        done = set()
        for event in lab.writes(since):
            action, app = ACTIONS[event.verb], lab.apps.get(event.name)
            if event.resource == "configmaps" and event.namespace == lab.dest:
                done.add((action, "ConfigMap", event.name))
            # The controller also patches every Application for its status.
            elif event.resource == "applications" and (
                action != "update" or (app and specs.get(event.name, stated(app)) != stated(app))
            ):
                done.add((action, "Application", event.name))
        # A child may sync the commit just before its parent changes its spec.
        done -= {("update", *write[1:]) for write in done if write[0] == "create"}
        assert planned == done, f"seed {SEED}, commit {commit}"
        seen |= {(action, kind) for action, kind, _ in done}
    assert len(seen) == 6


def stated(app):
    return app["spec"], app["metadata"].get("labels")
