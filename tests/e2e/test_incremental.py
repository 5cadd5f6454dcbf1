"""A comparison that looks only at what changed has the verdict of a full one, after seeded random events."""

import json
import os
import random
import subprocess

import pytest

from lab import dig, flotilla_binary

SEEDS = range(int(os.environ.get("FLOTILLA_TEST_SEEDS", "2")))
EVENTS = 150
TRACKING_ID = "argocd.argoproj.io/tracking-id"
OBJECTS = [("ConfigMap", "a"), ("ConfigMap", "b"), ("Service", "c"), ("Service", "d")]


class World:
    """Git and the cluster. Each event returns the objects that it changed in the cluster."""

    def __init__(self, lab, rng):
        self.lab, self.rng, self.git = lab, rng, {}
        self.server_side = rng.random() < 0.5
        options = ["ServerSideApply=true"] if self.server_side else []
        spec = {"destination": {"namespace": lab.dest}, "syncPolicy": {"syncOptions": options}}
        self.app = {"metadata": {"name": "app"}, "spec": spec}
        for item in OBJECTS:
            self.commit(item)
            self.sync(item)

    def path(self, item):
        return self.lab.path(item[0].lower() + "s", item[1])

    def patch(self, item, patch, part=""):
        if self.lab.api.get(self.path(item)):
            self.lab.api.merge(self.path(item) + part, patch)
        return [item]

    def commit(self, item):
        kind, name = item
        values = {"v": self.rng.choice("12")} | self.rng.choice([{}, {"w": "1"}])
        service = {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False, "ports": [{"port": 80}]}
        body = {"data": values} if kind == "ConfigMap" else {"spec": service | {"selector": values}}
        metadata = {"name": name, "annotations": {TRACKING_ID: f"app:/{kind}:{self.lab.dest}/{name}"}}
        self.git[item] = {"apiVersion": "v1", "kind": kind, "metadata": metadata} | body
        return []

    def remove_from_git(self, item):
        self.git.pop(item, None)
        return []

    def change_rules(self, _):
        self.app["spec"]["ignoreDifferences"] = self.rng.choice([[], [{"kind": "*", "jsonPointers": ["/data/v"]}]])
        return []

    def sync(self, item):
        self.lab.api.delete(self.path(item))
        if item in self.git:
            path = f"{self.path(item)}?fieldManager=argocd-controller"
            self.lab.api.call("PATCH", path, self.git[item], "application/apply-patch+yaml")
        return [item]

    def delete(self, item):
        self.lab.api.delete(self.path(item))
        return [item]

    def heartbeat(self, item):
        return self.patch(item, {"metadata": {"annotations": {"beat": str(self.rng.random())}}})

    def edit(self, item):
        values = {self.rng.choice("vx"): self.rng.choice("12")}
        return self.patch(item, {"data": values} if item[0] == "ConfigMap" else {"spec": {"selector": values}})

    def report(self, item):
        ingress = self.rng.choice([[], [{"hostname": "lb.example"}]])
        status = {"status": {"loadBalancer": {"ingress": ingress}}}
        return self.patch(item, status, "/status") if item[0] == "Service" else self.heartbeat(item)

    def mark(self, item):
        key, value = self.rng.choice(
            [
                (TRACKING_ID, f"other:/{item[0]}:{self.lab.dest}/{item[1]}"),
                ("argocd.argoproj.io/hook", "PreSync"),
                ("argocd.argoproj.io/ignore-healthcheck", "true"),
                ("argocd.argoproj.io/sync-options", "Delete=confirm"),
            ]
        )
        return self.patch(item, {"metadata": {"annotations": {key: value}}})

    def question(self, changed):
        versions = {
            f"/{k}/{n}": dig(self.lab.api.get(self.path((k, n))), "metadata.resourceVersion", "") for k, n in OBJECTS
        }
        keys = [f"/{kind}/{name}" for kind, name in changed]
        return json.dumps(
            {"app": self.app, "manifests": list(self.git.values()), "versions": versions, "changed": keys}
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_comparing_what_changed_equals_comparing_everything(lab, seed):
    rng = random.Random(seed)
    world = World(lab, rng)
    weights = {world.heartbeat: 6, world.sync: 8, world.edit: 3, world.report: 3, world.commit: 3, world.mark: 2}
    weights |= dict.fromkeys([world.delete, world.remove_from_git, world.change_rules], 1)
    argv = [flotilla_binary().parent / "tests/drivers/compare_driver", lab.dest]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=lab.env) as driver:
        verdict, statuses, spared = None, set(), 0
        for step in range(EVENTS):
            [event], item = rng.choices(list(weights), list(weights.values())), rng.choice(OBJECTS)
            print(world.question(event(item)), file=driver.stdin, flush=True)
            answer = json.loads(driver.stdout.readline())
            verdict = verdict if answer["same"] else answer["cached"]
            assert verdict == answer["full"], (step, event.__name__, item)
            [status] = [r.get("status") for r in verdict["resources"] if r["name"] == item[1]] or [None]
            if step > 0 and event == world.heartbeat and status == "Synced":
                assert answer["same"], (step, item)
                spared += 1
            statuses.add(status)
    assert driver.returncode == 0
    assert spared > 0
    assert statuses >= {"Synced", "OutOfSync"}
