"""Shows Flotilla at work on examples/monorepo, against a real control plane on loopback."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable

from lab import ROOT, Lab, MissingTool, Plane, Process, Repo, dig, tool
from lab.fleet import owners, wait_until_shared

EXAMPLES = ROOT / "examples"
SERVICES = {"storefront": "plain YAML", "checkout": "Kustomize", "search": "Helm"}
REPORTS = ("daily", "weekly", "monthly")


def heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m{text}\033[0m" if bold else f"\n{text}", flush=True)


def say(text: str) -> None:
    print("\n".join(f"  {line}" for line in text.rstrip().splitlines()), flush=True)


class Demo:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.repo: Repo = lab.repo("monorepo")
        self.shards: dict[str, Process] = {}

    def start_shard(self, name: str) -> Process:
        flags = ["--plugin-dir", EXAMPLES / "plugins", "--lease-duration", "4s", "--metrics-address", "127.0.0.1"]
        self.shards[name] = self.lab.up(*flags, name=name)
        return self.shards[name]

    def narrate(self, describe: Callable[[], str], done: Callable[[], object]) -> None:
        """Prints the description each time that it changes, with the time since the start, until done."""
        start, shown = time.monotonic(), ""

        def step() -> object:
            nonlocal shown
            finished = done()
            if (now := describe()) != shown:
                say(f"{time.monotonic() - start:5.2f} s  {(shown := now)}")
            return finished

        self.lab.wait(shown or "the demo's next step", step)

    def state(self, name: str) -> str:
        return f"{name} {self.lab.status(name, 'sync.status', '-')}/{self.lab.status(name, 'health.status', '-')}"

    def first_sync(self) -> None:
        heading("1. A monorepo is synced")
        source = EXAMPLES / "monorepo"
        self.repo.commit({str(f.relative_to(source)): f.read_bytes() for f in source.rglob("*") if f.is_file()})
        for name, kind in SERVICES.items():
            self.lab.app(name, self.repo, f"apps/{name}")
            say(f"Application {name}: apps/{name}, {kind}")
        self.start_shard("a")
        self.narrate(lambda: ", ".join(map(self.state, SERVICES)), lambda: all(map(self.lab.settled, SERVICES)))
        say(self.lab.run("kubectl", "get", "applications").stdout)

    def greeting(self) -> str:
        return str(dig(self.lab.get("configmaps", "storefront"), "data.greeting"))

    def drift(self) -> None:
        heading("2. A hand edit is healed")
        wanted = self.greeting()
        self.lab.patch("configmaps", "storefront", {"data": {"greeting": "Edited by hand"}})
        say("ConfigMap storefront was edited by hand")
        self.narrate(lambda: f"its greeting is '{self.greeting()}'", lambda: self.greeting() == wanted)

    def plan(self) -> None:
        heading("3. `flotilla plan` shows what an edit of the shared base would do, before it is committed")
        base = self.repo.path / "base/deployment.yaml"
        committed = base.read_text()
        base.write_text(committed.replace("      containers:", "      priorityClassName: high\n      containers:"))
        applications = self.lab.run("kubectl", "get", "applications", "-o", "json").stdout
        flags = ["--applications", "-", "--repo-url", self.repo.url]
        say(self.lab.flotilla("plan", *flags, stdin=applications, cwd=self.repo.path).stdout)
        base.write_text(committed)

    def commit(self) -> None:
        heading("4. A commit is rolled out")
        revision = self.repo.commit({"apps/search/values.yaml": "replicas: 3\ntag: 1.1.0\n"})
        say(f"commit {revision[:7]} takes search to 1.1.0 with 3 replicas, and a webhook asks for a refresh")
        self.lab.refresh("search")

        def describe() -> str:
            live = self.lab.get("deployments", "search")
            image = live["spec"]["template"]["spec"]["containers"][0]["image"]
            return f"{self.state('search')}, {image}, {dig(live, 'status.updatedReplicas', 0)} Pods updated"

        self.narrate(describe, lambda: self.lab.settled("search", revision))

    def plugins(self) -> None:
        heading("5. Three Applications queue for a plugin with parallelism 1")
        for name in REPORTS:
            self.lab.app(name, self.repo, f"reports/{name}", source={"plugin": {"name": "report"}})

        def describe() -> str:
            running, waiting = (
                self.shards["a"].metric(f"flotilla_plugin_{name}") for name in ("running", "queue_depth")
            )
            return f"{running:.0f} running, {waiting:.0f} waiting, {sum(map(self.lab.settled, REPORTS))} synced"

        self.narrate(describe, lambda: all(map(self.lab.settled, REPORTS)))

    def failover(self) -> None:
        heading("6. A second shard joins, one is killed, and its Applications move")
        self.start_shard("b")
        placed = wait_until_shared(self.lab, *self.shards.values())
        victim = max(placed, key=lambda name: len(placed[name]))
        survivor = next(name for name in placed if name != victim)

        def describe() -> str:
            return "; ".join(f"shard {name}: {', '.join(apps) or 'none'}" for name, apps in owners(self.lab).items())

        say(describe())
        say(f"kill -9 of shard {victim}; the other waits for its 4 s Lease to run out")
        self.shards.pop(victim).kill()
        self.narrate(describe, lambda: self.shards[survivor].metric("flotilla_applications") == len(self.lab.apps))


def run(hold: bool) -> None:
    heading("Starting etcd, kube-apiserver and kube-controller-manager on loopback")
    with Plane(audited=False) as plane, Lab(plane, alone=True) as lab:
        say(f"To look around meanwhile:\n  export KUBECONFIG={lab.kubeconfig}\n  {tool('kubectl')} get applications")
        demo = Demo(lab)
        for scene in (demo.first_sync, demo.drift, demo.plan, demo.commit, demo.plugins, demo.failover):
            scene()
        if hold:
            heading("Still running: Ctrl-C stops everything")
            say(f"export KUBECONFIG={lab.kubeconfig}")
            say(f"The Git repository is {demo.repo.path}, and the logs are in {lab.dir}")
            signal.pause()
    heading("Done, and everything is stopped. `make demo HOLD=1` keeps it up.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hold", action="store_true", help="keep everything running until Ctrl-C")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(parser.parse_args().hold)
    except KeyboardInterrupt:
        heading("Stopped.")
    except MissingTool as missing:
        print(missing, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
