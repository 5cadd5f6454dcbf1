"""Shards, and a fleet of the smallest Applications for them to share."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .installation import Lab
from .manifests import config_map
from .process import Process
from .util import Json, in_parallel

SLOTS = 1024


def owners(lab: Lab) -> dict[str, list[str]]:
    """The names of each live shard's Applications, as `flotilla shards` has them."""
    shards = json.loads(lab.flotilla("shards", "-o", "json").stdout)["shards"]
    return {shard["name"]: [app.partition("/")[2] for app in shard["applications"]] for shard in shards}


def placement_table(lab: Lab) -> Json:
    lease = lab.get("leases", "flotilla-placement")
    return dict(json.loads(lease["metadata"]["annotations"]["flotilla/table"])) if lease else {}


def slots_of(shard: Process) -> int:
    try:
        return int(shard.metric("flotilla_shard_slots"))
    except OSError:
        return 0


def wait_until_shared(lab: Lab, *shards: Process, timeout: float = 90) -> dict[str, list[str]]:
    """Until exactly these shards own all the slots and none is moving. Returns owners(lab)."""

    def shared() -> bool:
        table = placement_table(lab)
        return (
            sorted(entry["name"] for entry in table.get("shards", [])) == sorted(shard.name for shard in shards)
            and table["owners"] == table["targets"]
            and sum(map(slots_of, shards)) == SLOTS
        )

    lab.wait(f"slots shared by {', '.join(shard.name for shard in shards)}", shared, timeout)
    return owners(lab)


class Fleet:
    """Applications app-0, app-1... of one repository. Each has a ConfigMap of its name, which holds a release."""

    def __init__(self, lab: Lab, count: int, projects: int = 0) -> None:
        self.lab, self.repo = lab, lab.repo()
        self.names = [f"app-{n}" for n in range(count)]
        self.projects = {name: f"team-{n % projects}" if projects else "default" for n, name in enumerate(self.names)}
        self.live: dict[str, str] = {}
        self.deleted: list[str] = []
        self.release = "1"
        self.revision = self.repo.commit({f"{n}/config.yaml": config_map(n, release="1") for n in self.names})
        lab.follow(lab.path("configmaps"), self._remember)
        for n in range(projects):
            lab.project(f"team-{n}")
        in_parallel(lambda name: lab.app(name, self.repo, name, project=self.projects[name]), self.names, 4)

    def _remember(self, event: str, config: Json) -> None:
        name = config["metadata"]["name"]
        if event == "DELETED":
            self.live.pop(name, None)
            self.deleted.append(name)
        else:
            self.live[name] = config.get("data", {}).get("release", "")

    def start(self, name: str, *flags: Any, lease: str = "10s", **options: Any) -> Process:
        return self.lab.up("--lease-duration", lease, *flags, name=name, **options)

    def refresh(self, names: Iterable[str] | None = None) -> None:
        in_parallel(self.lab.refresh, self.names if names is None else names, 4)

    def commit(self, files: dict[str, str | None], refresh: bool = True) -> None:
        self.revision = self.repo.commit(files)
        if refresh:
            self.refresh()

    def roll_out(self, files: dict[str, str | None] | None = None) -> None:
        """Commit the next release of every Application."""
        self.release = str(int(self.release) + 1)
        self.commit((files or {}) | {f"{n}/config.yaml": config_map(n, release=self.release) for n in self.names})

    def tamper(self, name: str) -> None:
        self.lab.patch("configmaps", name, {"data": {"release": "tampered"}})

    def is_healed(self, name: str) -> bool:
        return bool(self.lab.get("configmaps", name)["data"]["release"] == self.release)

    def assert_heals(self, name: str) -> None:
        self.tamper(name)
        self.lab.wait(f"{name} healed", lambda: self.is_healed(name))

    def settled(self) -> bool:
        return all(self.lab.settled(n, self.revision) and self.live.get(n) == self.release for n in self.names)

    def wait_settled(self, timeout: float = 90) -> None:
        self.lab.wait(f"the fleet at release {self.release}", self.settled, timeout)

    def writers(self, name: str, since: float = 0) -> list[str | None]:
        """Who wrote the Application or its ConfigMap, in order, with a run of writes by one shard counted once."""
        shards = [
            event.shard
            for event in self.lab.writes(since)
            if event.name == name and event.resource in ("applications", "configmaps")
        ]
        return [shard for n, shard in enumerate(shards) if n == 0 or shard != shards[n - 1]]
