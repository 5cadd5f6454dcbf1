"""Synced means equal to Git: seeded random versions of manifests, held against a fresh create on the API server.

FLOTILLA_TEST_SEEDS=20 runs that many seeds.
"""

import copy
import json
import os
import random

from lab import dig, in_parallel

SEEDS = range(int(os.environ.get("FLOTILLA_TEST_SEEDS", "2")))
VERSIONS = 6
STRATEGIC = "application/strategic-merge-patch+json"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
OPTIONS = {"client": "", "server": "ServerSideApply=true", "replace": "Replace=true"}
MODES = [*OPTIONS, "server-diff", "mixed"]
OTHERS = "others"


class Dice:
    """Throws a choice anew only now and then, so a version differs from the last in a few places, or in none."""

    def __init__(self, seed):
        self.rng, self.thrown, self.change = random.Random(seed), {}, 1.0

    def next_version(self):
        self.change = self.rng.choice([0, 0.05, 0.15, 0.5])

    def _throw(self, name, make):
        if name not in self.thrown or self.rng.random() < self.change:
            self.thrown[name] = make()
        return self.thrown[name]

    def pick(self, name, *choices):
        return choices[self._throw(name, lambda: self.rng.randrange(60)) % len(choices)]

    def some(self, name, *items, least=0):
        places = self._throw(name, lambda: self.rng.sample(range(len(items)), self.rng.randint(least, len(items))))
        return [items[place] for place in places]

    def maybe(self, name, /, **fields):
        return {key: value for key, value in fields.items() if self.pick(f"{name}.{key}?", True, True, False)}


def container(dice, name, repeats):
    variables = dice.some(f"{name}.env", "A1", "A2", "A3", "B1", "C1")
    if not repeats:
        variables = list({variable[0]: variable for variable in variables}.values())
    values = [
        {},
        {"value": ""},
        {"value": "1"},
        {"value": "<2>"},
        {"valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
    ]
    ports = [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}, {"containerPort": 80, "protocol": "TCP"}]
    return {"name": name, "image": dice.pick(f"{name}.image", "a:1", "a:2")} | dice.maybe(
        name,
        args=dice.some(f"{name}.args", "-x", "-x", "", "é"),
        env=[{"name": variable[0]} | dice.pick(f"{name}.{variable}", *values) for variable in variables],
        ports=dice.some(f"{name}.ports", *ports),
        resources={
            "limits": dice.maybe(f"{name}.limits", cpu=dice.pick(f"{name}.cpu", 0.5, "500m", 2), memory="1024Mi")
        },
        tty=dice.pick(f"{name}.tty", True, False),
        livenessProbe=dice.pick(f"{name}.probe", {"tcpSocket": {"port": 80}}, {"httpGet": {"port": "web"}}),
    )


def deployment(dice, repeats):
    sources = [{}, {"emptyDir": {}}, {"configMap": {"name": "c"}}, {"secret": {"secretName": "s"}}]
    spread = [
        {"topologyKey": "zone", "whenUnsatisfiable": action, "maxSkew": dice.pick(action, 1, 2)}
        for action in dice.some("spread", "DoNotSchedule", "ScheduleAnyway")
    ]
    containers = [container(dice, name, repeats) for name in dice.some("containers", "a", "b", least=1)]
    pod = {"containers": containers} | dice.maybe(
        "pod",
        volumes=[{"name": name} | dice.pick(name, *sources) for name in dice.some("volumes", "v", "w")],
        tolerations=[{"key": key, "operator": "Exists"} for key in dice.some("tolerations", "x", "y")],
        topologySpreadConstraints=spread,
        nodeSelector=dice.maybe("nodes", a="1", b=""),
        automountServiceAccountToken=dice.pick("token", True, False),
    )
    strategies = [{"type": "Recreate"}, {"type": "RollingUpdate"}, {"rollingUpdate": {"maxSurge": 2}}]
    labels = {"app": "a"}
    return {
        "spec": {
            "paused": True,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        | dice.maybe("deployment", replicas=dice.pick("replicas", 0, 1), strategy=dice.pick("strategy", *strategies))
    }


def service(dice, _):
    ports = [
        {"name": name, "port": port} | protocol | dice.maybe(name, targetPort=dice.pick(f"{name}.to", 8080, "web"))
        for name, port, protocol in dice.some(
            "ports", ("tcp", 53, {}), ("udp", 53, {"protocol": "UDP"}), ("web", dice.pick("web", 80, 81), {}), least=1
        )
    ]
    return {
        "spec": {"ports": ports}
        | dice.maybe("service", selector=dice.maybe("selector", a="1", b="2"), publishNotReadyAddresses=True)
    }


def secret(dice, _):
    return dice.maybe(
        "secret",
        data=dice.maybe("data", a=dice.pick("data.a", "MQ==", ""), b="Mg=="),
        stringData=dice.maybe("text", b=dice.pick("text.b", "2", "3"), c=dice.pick("text.c", "", "4")),
    )


def anything(dice, name, depth):
    scalars = [None, None, 0, 1, "", "text", False]
    if depth == 0:
        return dice.pick(name, *scalars)
    members = dice.maybe(name, **{key: anything(dice, f"{name}.{key}", depth - 1) for key in ("a", "b/~", "$patch")})
    return dice.pick(name, members, members, members, [members], [], {}, dice.pick(f"{name}.scalar", *scalars))


def custom(dice, client_side):
    # The server does not record who applied an empty keyed list, and so never removes one.
    routes = [
        {"name": name} | dice.maybe(name, weight=dice.pick(f"{name}.weight", 1, 2))
        for name in dice.some("routes", "r", "s", least=0 if client_side else 1)
    ]
    return {
        "spec": {"free": {"value": anything(dice, "free", 2)}}
        | dice.maybe("custom", size=dice.pick("size", 3, 4), routes=routes)
    }


def define_gadgets(lab):
    group = f"{lab.ns}.lab.test"
    route = {"name": {"type": "string"}, "weight": {"type": "integer", "default": 1}}
    spec = {
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "size": {"type": "integer", "default": 3},
        "routes": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
            "items": {"type": "object", "required": ["name"], "properties": route},
        },
    }
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}}
    lab.create(
        "customresourcedefinitions",
        {
            "metadata": {"name": f"gadgets.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Gadget", "plural": "gadgets"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
            },
        },
    )
    lab.wait("the kind", lambda: lab.api.get(f"/apis/{group}/v1/gadgets"))
    return group


def stored(item):
    """What is Git's to say: neither what the server allocates nor what the other writer added."""
    content = {key: copy.deepcopy(item.get(key)) or {} for key in ("spec", "data")}
    content["labels"] = {key: value for key, value in dig(item, "metadata.labels", {}).items() if key != OTHERS}
    content["data"].pop(OTHERS, None)
    for field in ("clusterIP", "clusterIPs"):
        content["spec"].pop(field, None)
    for owner, field in (content["spec"], "ports"), (dig(content, "spec.template.spec", {}), "containers"):
        owner[field] = [entry for entry in owner.get(field, []) if entry["name"] != OTHERS]
    return json.dumps(content, sort_keys=True)  # Python takes 0 for False


ADDITIONS = {
    "Deployment": {"spec": {"template": {"spec": {"containers": [{"name": OTHERS, "image": "o:1"}]}}}},
    "Service": {"spec": {"ports": [{"name": OTHERS, "port": 9}]}},
    "Secret": {"data": {OTHERS: "b3RoZXJz"}},
    "Gadget": {},
}


def mode_of(name):
    """An Application is named MODE-SEED."""
    return name.rpartition("-")[0]


class Subject:
    """One object of one Application."""

    def __init__(self, lab, name, kind):
        self.lab, self.name, self.mode, self.dice = lab, name, mode_of(name), Dice(f"{name} {kind[1]}")
        self.api_version, self.kind, self.make = kind
        prefix = "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"
        self.collection = f"{prefix}/namespaces/{lab.dest}/{self.kind.lower()}s"
        self.path, self.history, self.additions = f"{self.collection}/{name}", [], 0

    def advance(self):
        self.dice.next_version()
        way = self.dice.rng.choice(list(OPTIONS)) if self.mode == "mixed" else self.mode
        metadata = {"name": self.name} | self.dice.maybe("metadata", labels=self.dice.maybe("labels", a="1", b=""))
        if self.mode == "mixed":
            metadata["annotations"] = {SYNC_OPTIONS: OPTIONS[way]}
        # The server refuses a repeated key in a server-side apply.
        body = self.make(self.dice, self.mode not in ("server", "mixed"))
        version = {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata} | body
        self.history.append(version)
        self.way = way
        self.fresh = self.lab.api.create(
            f"{self.collection}?dryRun=All", version | {"metadata": metadata | {"name": "fresh"}}
        )
        return json.dumps(version)

    def count_additions(self, live):
        return json.dumps([dig(live, "metadata.labels"), live.get("spec"), live.get("data")]).count(f'"{OTHERS}"')

    def meddle(self):
        """Another writer adds things of its own, and may edit a label that Git sets."""
        labels = {OTHERS: "1"}
        if "a" in dig(self.history[-1], "metadata.labels", {}) and self.dice.rng.random() < 0.5:
            labels["a"] = "edited"
        media = "application/merge-patch+json" if self.kind == "Gadget" else STRATEGIC
        patch = ADDITIONS[self.kind] | {"metadata": {"labels": labels}}
        self.additions = self.count_additions(
            self.lab.api.call("PATCH", f"{self.path}?fieldManager=other", patch, media)
        )

    def check(self, status, synced):
        live = self.lab.api.get(self.path)
        story = f"{self.name} {self.kind}, versions:\n" + "\n".join(map(json.dumps, self.history))
        story += f"\nlive: {json.dumps(live)}"
        options = [dig(item, "metadata.annotations", {}).get(SYNC_OPTIONS) for item in (live, self.fresh)]
        equal = stored(live) == stored(self.fresh) and options[0] == options[1]
        if synced:
            assert stored(live) == stored(self.fresh), story
            if self.way == "replace" or self.count_additions(live) < self.additions and self.was_replaced():
                self.additions = 0
            assert self.count_additions(live) >= self.additions, story
        assert status == ("Synced" if equal else "OutOfSync"), story

    def was_replaced(self):
        """The option counts on the live object too."""
        return any("Replace" in dig(v, "metadata.annotations", {}).get(SYNC_OPTIONS, "") for v in self.history[-2:])


def await_answer(lab, name, done):
    """The Application, once what has just been asked of it is done. The watch spares the server a hundred pollers."""
    asked = int(lab.get("applications", name)["metadata"]["resourceVersion"])

    def answered():
        app = lab.apps.get(name)
        return app and int(app["metadata"]["resourceVersion"]) >= asked and done(app) and app

    return lab.wait(f"an answer from {name}", answered)


def statuses(lab, name, revision):
    """By kind, from a comparison that starts now."""
    lab.refresh(name)

    def compared(app):
        done = "argocd.argoproj.io/refresh" not in dig(app, "metadata.annotations", {})
        return done and dig(app, "status.sync.revision") == revision

    app = await_answer(lab, name, compared)
    assert not dig(app, "status.conditions"), app["status"]["conditions"]
    return {resource["kind"]: resource["status"] for resource in app["status"]["resources"]}


def sync(lab, name):
    lab.sync(name, syncOptions=[OPTIONS.get(mode_of(name), "")])
    state = await_answer(lab, name, lambda app: "operation" not in app)["status"]["operationState"]
    assert state["phase"] == "Succeeded", f"{name}: {state['message']}"


def test_each_sync_gives_what_a_fresh_create_would(lab):
    kinds = [
        ("apps/v1", "Deployment", deployment),
        ("v1", "Service", service),
        ("v1", "Secret", secret),
        (f"{define_gadgets(lab)}/v1", "Gadget", custom),
    ]
    names = [f"{mode}-{seed}" for seed in SEEDS for mode in MODES]
    subjects = {name: [Subject(lab, name, kind) for kind in kinds] for name in names}
    repo, faults = lab.repo(), {}

    def commit():
        everything = [subject for group in subjects.values() for subject in group]
        return repo.commit(dict(in_parallel(lambda s: (f"{s.name}/{s.kind}.json", s.advance()), everything)))

    def check(name, revision, synced):
        found = statuses(lab, name, revision)
        for subject in subjects[name]:
            subject.check(found[subject.kind], synced)

    def step(name, revision, first):
        if not first:
            for subject in subjects[name]:
                if subject.dice.rng.random() < 0.3:
                    subject.meddle()
            check(name, revision, synced=False)
        sync(lab, name)
        check(name, revision, synced=True)

    def for_each(work, *arguments):
        """An Application that has failed drops out, so that one run shows every seed's fault."""

        def guarded(name):
            try:
                work(name, *arguments)
            except AssertionError as fault:
                faults[name] = str(fault)

        in_parallel(guarded, [name for name in names if name not in faults])

    revision = commit()
    for name in names:
        diffed = {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"} if mode_of(name) == "server-diff" else {}
        options = [OPTIONS.get(mode_of(name), "")]
        lab.app(name, repo, name, automated=False, options=options, metadata={"annotations": diffed})
    engine = lab.up()
    for version in range(VERSIONS):
        for_each(step, revision, version == 0)
        if version == VERSIONS // 2:
            # What the last process learnt from its own writes is gone, and the verdicts must be the same.
            engine.stop()
            engine = lab.up(name="up-again")
            for_each(check, revision, True)
        revision = commit() if version < VERSIONS - 1 else None
    assert not faults, "\n\n".join(faults.values())
