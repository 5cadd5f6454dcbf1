"""Both workloads on Flux, set up as its documentation advises for scale.

There is one GitRepository, a Kustomization for each plain or Kustomize directory, and a HelmRelease for each chart. For
the fleet, an ArtifactGenerator cuts the monorepo into one artifact a directory, so that a commit touches only what it
changed. Flux waits for no health check: the Deployments are watched from here.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import heavy
from lab import Json, Lab, Process, dig, free_port, in_parallel, wait_for
from lab.sources import WebServer, git_backend
from measuring import Figures, Measurement
from monorepo import Monorepo, name_of, team_of
from operators import OPERATORS, crd_files

KINDS = {
    "GitRepository": ("source.toolkit.fluxcd.io/v1", "gitrepositories"),
    "Kustomization": ("kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
    "HelmRelease": ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
    "ArtifactGenerator": ("source.extensions.fluxcd.io/v1beta1", "artifactgenerators"),
}
REPOSITORY = {"kind": "GitRepository", "name": "repo"}
FLAGS = ["--metrics-addr=0", "--health-addr=0", "--log-level=error", "--requeue-dependency=1s", "--concurrent=10"]


class Flux(Measurement):
    def __init__(self, lab: Lab, folder: Path, scratch: str, url: str) -> None:
        super().__init__(lab)
        self.folder, self.scratch = folder.resolve(), scratch
        self.units: dict[str, Json] = {}
        lab.run("kubectl", "apply", "--server-side", "-f", self.folder / "crds")
        established = ["kubectl", "wait", "--for=condition=Established", "crd", "--all"]
        wait_for("Flux's CRDs", lambda: not lab.run(*established, check=False).returncode)
        for kind in ("Kustomization", "HelmRelease"):
            lab.follow(self.collection(kind), lambda _, unit: self.units.update({unit["metadata"]["name"]: unit}))
        self.make("GitRepository", "repo", {"interval": "60m", "url": url, "ref": {"branch": "main"}})

    def collection(self, kind: str) -> str:
        return f"/apis/{KINDS[kind][0]}/namespaces/{self.lab.ns}/{KINDS[kind][1]}"

    def make(self, kind: str, name: str, spec: Json) -> None:
        body = {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.lab.api.create(self.collection(kind), body)

    def make_kustomization(self, name: str, source: Json, path: str, namespace: str) -> None:
        spec = {"interval": "60m", "retryInterval": "2s", "targetNamespace": namespace, "prune": True}
        self.make("Kustomization", name, spec | {"sourceRef": source, "path": path})

    def start(self, name: str) -> Process:
        flags = ["--feature-gates=ExternalArtifact=true"]
        if name.startswith("source"):
            address, store = f"127.0.0.1:{free_port()}", self.lab.dir / name
            store.mkdir()
            flags = [f"--storage-path={store}", f"--storage-addr={address}", f"--storage-adv-addr={address}"]
        return self.lab.start(name, [self.folder / name, *FLAGS, *flags], {"TMPDIR": self.scratch})

    def push(self) -> None:
        """What Flux's webhook receiver does."""
        request = {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": str(time.time())}}}
        self.lab.api.merge(f"{self.collection('GitRepository')}/repo", request)


@contextmanager
def installed(lab: Lab, folder: Path) -> Iterator[Flux]:
    """Flux does not speak git://, and its documentation advises a tmpfs for its work."""
    with TemporaryDirectory(dir="/dev/shm") as scratch, closing(WebServer(git_backend(lab))) as server:
        try:
            yield Flux(lab, folder, scratch, f"{server.url}/repo")
        finally:
            lab.stop_processes()


def add_service(flux: Flux, fleet: Monorepo, number: int) -> Json:
    """Returns its artifact."""
    name, namespace = name_of(number), flux.lab.unique(team_of(number))
    path, source = f"apps/{name}", {"kind": "ExternalArtifact", "name": name}
    if (fleet.repo.path / path / "Chart.yaml").exists():
        spec = {"interval": "60m", "targetNamespace": namespace, "chartRef": source, "releaseName": name}
        no_wait = {"install": {"disableWait": True}, "upgrade": {"disableWait": True}}
        flux.make("HelmRelease", name, spec | no_wait | {"driftDetection": {"mode": "enabled"}})
        return {"name": name, "copy": [{"from": f"@repo/{path}/**", "to": f"@artifact/{name}/"}]}
    flux.make_kustomization(name, source, path, namespace)
    paths = [path, "base"] if (fleet.repo.path / path / "kustomization.yaml").exists() else [path]
    return {"name": name, "copy": [{"from": f"@repo/{each}/**", "to": f"@artifact/{each}/"} for each in paths]}


def first_sync(flux: Flux, fleet: Monorepo) -> None:
    available: dict[str, int] = {}
    flux.lab.follow(
        "/apis/apps/v1/deployments",
        lambda _, item: available.update({item["metadata"]["name"]: dig(item, "status.availableReplicas")}),
    )

    def is_ready(name: str) -> bool:
        conditions = dig(flux.units.get(name), "status.conditions", [])
        return bool(available.get(name)) and any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    server = flux.lab.plane.apiserver
    start, server_cpu = time.monotonic(), server.cpu_s()
    flux.servers = [flux.start("source-controller"), flux.start("source-watcher")]
    flux.controllers = [flux.start("kustomize-controller"), flux.start("helm-controller")]
    seconds = flux.since(start, "first sync", lambda: all(is_ready(name_of(n)) for n in fleet.numbers))
    flux.record(cold_s=seconds, cold_cpu_s=flux.cpu_s(), cold_apiserver_cpu_s=server.cpu_s() - server_cpu)


def commit(flux: Flux, fleet: Monorepo, changed: int) -> tuple[float, float]:
    flux.calm_down()
    fleet.commit([changed], "2")
    start, cpu = time.monotonic(), flux.cpu_s()
    flux.push()
    live = flux.since(start, "commit live", lambda: fleet.release_of(changed) == "2", 0.005)
    flux.calm_down()
    return live, flux.cpu_s() - cpu


def measure_fleet(lab: Lab, folder: Path, apps: int, pushes: int) -> Figures:
    fleet = Monorepo(lab, apps, applications=False)
    with installed(lab, folder) as flux:
        artifacts = in_parallel(lambda number: add_service(flux, fleet, number), fleet.numbers)
        flux.make("ArtifactGenerator", "repo", {"sources": [{"alias": "repo"} | REPOSITORY], "artifacts": artifacts})
        first_sync(flux, fleet)
        live, cpu = zip(*(commit(flux, fleet, changed) for changed in fleet.plain(max(pushes, 1))), strict=True)
        flux.record(
            commit_live_s=statistics.median(live),
            push_live_s=statistics.median(live),
            commit_cpu_s=statistics.median(cpu),
            controller_peak_mib=sum(process.memory_mib() for process in flux.controllers),
            total_peak_mib=sum(process.memory_mib() for process in flux.controllers + flux.servers),
        )
        return flux.figures


def measure_heavy(lab: Lab, folder: Path) -> Figures:
    repo = lab.repo()
    revision = repo.commit(crd_files(1))
    with installed(lab, folder) as flux:
        for operator in OPERATORS:
            flux.make_kustomization(operator, REPOSITORY, operator, lab.dest)
        flux.start("source-controller")

        def is_done() -> bool:
            return all(revision in dig(flux.units.get(name), "status.lastAppliedRevision", "") for name in OPERATORS)

        heavy.phase(flux, "install", lambda: flux.controllers.append(flux.start("kustomize-controller")), is_done)
        revision = repo.commit(crd_files(2))
        heavy.phase(flux, "upgrade", flux.push, is_done)
        return flux.figures
