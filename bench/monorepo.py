"""A monorepo of small services: 70% plain YAML, 15% Kustomize on one shared base, 15% Helm."""

from __future__ import annotations

from collections.abc import Iterable

from lab import Json, Lab, Repo, in_parallel

TEAMS = 20
SERVICE = """apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
---
apiVersion: v1
kind: Secret
metadata:
  name: NAME
stringData:
  password: not-a-real-one
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  selector: {app: NAME}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  replicas: 1
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      serviceAccountName: NAME
      containers:
        - name: main
          image: registry.example/service:1.0.0
          ports:
            - containerPort: 8080
          env:
            - {name: LOG_LEVEL, value: info}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
"""
CONFIG = """apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
  labels: {lab/config: "yes"}
data:
  release: "RELEASE"
"""
OVERLAY = """resources: [../../base]
namePrefix: {prefix}
labels:
  - {{pairs: {{app: {name}}}, includeSelectors: true}}
patches:
  - patch: '{{apiVersion: v1, kind: ConfigMap, metadata: {{name: svc}}, data: {{release: "{release}"}}}}'
"""


def name_of(n: int) -> str:
    return f"a{n:05}-svc"


def team_of(n: int) -> str:
    return f"team-{n % TEAMS}"


def files_of(n: int, release: str = "1") -> dict[str, str]:
    name, kind = name_of(n), n // TEAMS % 20
    if kind % 7 == 1:
        files = {"kustomization.yaml": OVERLAY.format(prefix=name.removesuffix("svc"), name=name, release=release)}
    elif kind % 7 == 3:
        files = {
            "Chart.yaml": "apiVersion: v2\nname: service\nversion: 1.0.0\n",
            "values.yaml": f'release: "{release}"\n',
            "templates/service.yaml": SERVICE.replace("NAME", '"{{ .Release.Name }}"'),
            "templates/config.yaml": CONFIG.replace("NAME", "{{ .Release.Name }}").replace(
                "RELEASE", "{{ .Values.release }}"
            ),
        }
    else:
        files = {
            "service.yaml": SERVICE.replace("NAME", name),
            "config.yaml": CONFIG.replace("NAME", name).replace("RELEASE", release),
        }
    return {f"apps/{name}/{path}": text for path, text in files.items()}


class Monorepo:
    """The repository, one Project and namespace a team, and a live view of each service's ConfigMap."""

    def __init__(self, lab: Lab, count: int, metadata: Json | None = None, *, applications: bool = True) -> None:
        self.lab, self.numbers = lab, range(count)
        self.releases: dict[str, str | None] = {}
        self.repo: Repo = lab.repo()
        # Argo CD 3.4 heeds manifest-generate-paths only for a repository whose type it has been told.
        lab.secret("monorepo", {"url": self.repo.url, "type": "git"}, "repository")
        files = {
            "base/kustomization.yaml": "resources: [service.yaml, config.yaml]\n",
            "base/service.yaml": SERVICE.replace("NAME", "svc"),
            "base/config.yaml": CONFIG.replace("NAME", "svc").replace("RELEASE", "0"),
        }
        for n in self.numbers:
            files |= files_of(n)
        self.revision = self.repo.commit(files)
        for n in range(TEAMS):
            lab.namespace(team_of(n))
            lab.project(team_of(n))
        in_parallel(
            lambda n: lab.app(
                name_of(n),
                self.repo,
                f"apps/{name_of(n)}",
                lab.unique(team_of(n)),
                metadata=metadata,
                project=team_of(n),
            ),
            self.numbers if applications else [],
        )
        lab.follow("/api/v1/configmaps?labelSelector=lab/config", self._remember)

    def _remember(self, event: str, config: Json) -> None:
        if self.lab.id in config["metadata"]["namespace"]:
            self.releases[config["metadata"]["name"]] = None if event == "DELETED" else config["data"]["release"]

    def release_of(self, n: int) -> str | None:
        return self.releases.get(name_of(n))

    def plain(self, count: int) -> list[int]:
        """Services of plain YAML, spread over the fleet."""
        numbers = [n for n in self.numbers if f"apps/{name_of(n)}/service.yaml" in files_of(n)]
        return numbers[len(numbers) // count // 2 :: len(numbers) // count][:count]

    def commit(self, numbers: Iterable[int], release: str) -> None:
        self.revision = self.repo.commit({k: v for n in numbers for k, v in files_of(n, release).items()})

    def refresh(self, numbers: Iterable[int]) -> None:
        in_parallel(lambda n: self.lab.refresh(name_of(n)), numbers, 4)

    def tamper(self, n: int) -> None:
        self.releases[name_of(n)] = "tampered"
        self.lab.patch("configmaps", name_of(n), {"data": {"release": "tampered"}}, self.lab.unique(team_of(n)))

    def settled(self) -> bool:
        return all(self.lab.settled(name_of(n), self.revision) for n in self.numbers)


def add_bystanders(lab: Lab, count: int) -> None:
    """Pods that belong to no Application, as most objects in a big cluster do."""
    namespace = lab.namespace("others")
    container = {
        "name": "main",
        "image": "registry.example/worker:2.3.1",
        "env": [{"name": f"SETTING_{i}", "value": "x" * 40} for i in range(10)],
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    }

    def add(n: int) -> None:
        metadata = {"generateName": f"batch-worker-{n % 500}-7d9f8b6c54-", "labels": {"lab/bystander": "yes"}}
        lab.create("pods", {"metadata": metadata, "spec": {"containers": [container]}}, namespace)

    in_parallel(add, range(count))
