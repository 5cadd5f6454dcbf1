"""Applications of every kind in one repository, random commits to it, and what the cluster should then hold.

Every object is a ConfigMap with the serial number of the commit that last changed it. A name is never used twice.
"""

from __future__ import annotations

import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import Json, Lab, config_map, job, manifest

PLUGIN = "journalled"
PLUGIN_LIMIT = 2
MEMORY_BUDGET = "256Mi"
# Its runs take the whole budget, and the others' a quarter.
HEAVY_APP = "plugin-0"
# A lock, unlike a line in a journal, is given back when its holder is killed.
PLUGIN_SCRIPT = """
for slot in $(seq {limit}) none; do exec 9>{dir}/slot-$slot; flock -n 9 && break; done
share=--shared; [ $ARGOCD_APP_NAME = {heavy} ] && share=--exclusive
exec 7>{dir}/memory; flock -n $share 7 || slot=none
input=$ARGOCD_APP_NAME@$(cat ./*.yaml | md5sum | cut -c1-12)
exec 8>{dir}/input-$input; flock -n 8 || slot=twin
echo "$(date +%s.%N) start $input $slot" >>{dir}/journal
sleep 0.5
for file in ./*.yaml; do cat $file; echo ---; done
echo "$(date +%s.%N) end $input $slot" >>{dir}/journal
"""
KINDS = {"plain": 8, "hooked": 2, "kustomize": 2, "helm": 2, "plugin": 4, "fragile": 2, "still": 4}
HOOK = {"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}
# Ways to spoil a manifest so that a render passes over it: each gives the file's name and text.
DAMAGES: list[Callable[[str, str], tuple[str, str]]] = [
    lambda path, text: (path, text.replace('"kind"', '"Kind"')),
    lambda path, text: (path, text[: text.index('"kind"')]),
    lambda path, _: (path, ""),
    lambda path, text: (path.replace(".yaml", ".YAML"), text),
]


def plugin_spec(directory: Path) -> Json:
    script = PLUGIN_SCRIPT.format(limit=PLUGIN_LIMIT, heavy=HEAVY_APP, dir=directory)
    return {"generate": {"command": ["sh", "-c", script]}, "resources": {"memory_limit": "64Mi"}}


def kind_of(app: str) -> str:
    return app.partition("-")[0]


def path_of(app: str, name: str) -> str:
    return f"{app}/{'templates/' if kind_of(app) == 'helm' else ''}{name}.yaml"


class Workload:
    def __init__(self, lab: Lab, chance: random.Random) -> None:
        self.lab, self.chance, self.repo = lab, chance, lab.repo()
        self.apps = [f"{kind}-{n}" for kind, count in KINDS.items() for n in range(count)]
        self.serial = 0
        self.pokes = ThreadPoolExecutor(1)
        self.homes: dict[str, str] = {}  # the Application of each object in Git
        self.wanted: dict[str, int] = {}
        self.dropped_at: dict[str, float] = {}
        self.broken: set[str] = set()
        self.damaged: dict[str, tuple[str, str]] = {}  # the path and text that stand for an Application's own object
        self.dealt: Counter[str] = Counter()
        self.live: dict[str, int] = {}
        self.setbacks: list[str] = []
        self.hook_runs: list[str] = []
        self._highest: dict[str, int] = {}
        self._staged: dict[str, str | None] = {}
        for app in self.apps:
            self._put(app, app)
            if kind_of(app) == "helm":
                self._staged[f"{app}/Chart.yaml"] = "apiVersion: v2\nname: chart\nversion: 1.0.0\n"
            if kind_of(app) == "hooked":
                named = job(f"{app}-hook", HOOK)
                self._staged[f"{app}/hooks.yaml"] = "---\n".join([named, named.replace('"name"', '"generateName"', 1)])
        self._commit()
        lab.follow(lab.path("configmaps"), self._note_object)
        lab.follow(lab.path("jobs"), self._note_hook)
        for app in self.apps:
            parameters = [{"name": "memory_limit", "string": MEMORY_BUDGET}] if app == HEAVY_APP else []
            source = {"plugin": {"name": PLUGIN, "parameters": parameters}} if kind_of(app) == "plugin" else None
            paths = {"annotations": {"argocd.argoproj.io/manifest-generate-paths": "."}} if source else None
            lab.app(app, self.repo, app, source=source, metadata=paths)

    def _note_object(self, event: str, config: Json) -> None:
        name = config["metadata"]["name"]
        if event == "DELETED":
            self.live.pop(name, None)
            return
        self.live[name] = serial = int(config["data"]["serial"])
        # Applications reach a commit at their own pace, so one that gave an object away may yet write it once more.
        whose = config["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"]
        if 0 <= serial < self._highest.get(whose, 0):
            self.setbacks.append(f"{whose} went from commit {self._highest[whose]} back to {serial}")
        self._highest[whose] = max(serial, self._highest.get(whose, 0))

    def _note_hook(self, event: str, hook: Json) -> None:
        """A generated name is the prefix, the commit, the phase and the time."""
        if event == "ADDED" and "generateName" in hook["metadata"]:
            self.hook_runs.append(hook["metadata"]["name"].rpartition("-")[0])

    def _put(self, app: str, name: str) -> None:
        self.homes[name], self.wanted[name] = app, self.serial
        self._staged[path_of(app, name)] = config_map(name, serial=self.serial)

    def _take(self, name: str) -> None:
        app = self.homes.pop(name)
        del self.wanted[name]
        self._staged[path_of(app, name)] = None
        self._put(app, app)

    def _commit(self) -> None:
        for app in self.apps:
            if kind_of(app) == "kustomize":
                files = [f"{name}.yaml" for name, home in self.homes.items() if home == app]
                self._staged[f"{app}/kustomization.yaml"] = manifest(
                    "kustomize.config.k8s.io/v1beta1", "Kustomization", app, resources=files
                )
        for app, (path, text) in self.damaged.items():
            self._staged.pop(path_of(app, app), None)
            if path != path_of(app, app) and (self.repo.path / path_of(app, app)).exists():
                self._staged[path_of(app, app)] = None
            self._staged[path] = text
        self.revision = self.repo.commit(self._staged)
        self._staged = {}
        self.serial += 1

    def _pick(self, *unfit: str) -> str:
        return self.chance.choice([app for app in self.apps if kind_of(app) not in ("still", *unfit)])

    def change(self) -> None:
        """One commit that edits, adds, drops, moves, damages or breaks, and sometimes a webhook or a hand edit."""
        extras = [name for name, home in self.homes.items() if name != home]
        what = self.chance.choice(
            ["edit", "edit", "add", "add", "break", "damage"] + ["drop", "move", "move to broken"] * (len(extras) > 5)
        )
        fragile = f"fragile-{self.chance.randrange(KINDS['fragile'])}"
        self.dealt[what] += 1
        if what == "edit":
            for app in {self._pick() for _ in range(self.chance.choice([1, 1, 6]))}:
                self._put(app, app)
        elif what == "add":
            self._put(self._pick("fragile"), f"extra-{self.serial}")
        elif what == "break":
            self._set_broken(self.broken ^ {fragile})
        elif what == "damage":
            self._toggle_damage(fragile)
        else:
            name = self.chance.choice(extras)
            self._take(name)
            if what == "move":
                self._put(self._pick("fragile"), name)
            elif what == "move to broken":
                self._put(fragile, name)
                self._set_broken(self.broken | {fragile})
            else:
                self.dropped_at[name] = time.time()
        self._commit()
        if self.chance.random() < 0.3:
            self._poke()

    def _poke(self) -> None:
        """In the background, since the API server may be frozen."""
        if self.chance.random() < 0.5:
            self.pokes.submit(self.lab.patch, "configmaps", self._pick(), {"data": {"serial": "-1"}})
        else:
            self.pokes.submit(self.lab.refresh, self._pick())

    def _set_broken(self, apps: set[str]) -> None:
        for app in apps ^ self.broken:
            self._staged[f"{app}/broken.yaml"] = (
                "kind: [ConfigMap\napiVersion: v1\nmetadata:\n" if app in apps else None
            )
        self.broken = apps

    def _toggle_damage(self, app: str) -> None:
        if app in self.damaged:
            self._staged[self.damaged.pop(app)[0]] = None
            self._put(app, app)
        else:
            self.damaged[app] = self.chance.choice(DAMAGES)(path_of(app, app), config_map(app, serial=self.serial))

    def force_push(self) -> None:
        """Replace the whole history with one commit."""
        self.revision = self.repo.git("commit-tree", "-m", f"squashed {self.serial}", "HEAD^{tree}")
        self.repo.git("reset", "-q", self.revision)
        self.repo.git("reflog", "expire", "--expire=now", "--all")
        self.repo.git("prune")

    def mend(self) -> None:
        self._set_broken(set())
        for app in list(self.damaged):
            self._toggle_damage(app)
        self._commit()

    def gaps(self) -> list[str]:
        """What keeps the cluster from being at the last commit."""
        live = dict(self.live)
        return [f"{app} has not settled" for app in self.apps if not self.lab.settled(app, self.revision)] + [
            f"{name} is at {live.get(name)}, and Git has {self.wanted.get(name)}"
            for name in live.keys() | self.wanted.keys()
            if live.get(name) != self.wanted.get(name)
        ]
