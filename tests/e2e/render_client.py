"""Talks to tests/drivers/render_driver.c: a real renderer, on real repositories, without a cluster."""

import itertools
import json
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from lab import Json, Repo, Workbench, flotilla_binary
from lab.tools import require

CHART = "apiVersion: v2\nname: {name}\nversion: 1.0.0\n"
COMPONENT = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [part.yaml]}"
ECHO_TEMPLATE = """apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-{{ .Chart.Name }}", namespace: "{{ .Release.Namespace }}"}
data: {values: {{ toJson .Values | quote }}, kube: "{{ .Capabilities.KubeVersion.Version }}"}
"""


def chart(path: str, name: str = "echo", dependencies: list[Json] | None = None, values: str = "{}\n") -> Json:
    """The files of a chart that renders its own values."""
    needs = f"dependencies: {json.dumps(dependencies)}\n" if dependencies else ""
    return {
        f"{path}/Chart.yaml": CHART.format(name=name) + needs,
        f"{path}/values.yaml": values,
        f"{path}/templates/echo.yaml": ECHO_TEMPLATE,
    }


def values_of(objects: list[Json]) -> Any:
    return json.loads(objects[0]["data"]["values"])


def names_of(objects: list[Json]) -> list[str]:
    return [item["metadata"]["name"] for item in objects]


class Renderer:
    def __init__(self, workbench: Workbench, **settings: Any) -> None:
        settings = {"cacheDir": str(workbench.dir / "cache")} | settings
        argv = [str(flotilla_binary().parent / "tests/drivers/render_driver"), json.dumps(settings)]
        self.process = subprocess.Popen(
            argv, env=workbench.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.ids = itertools.count(1)
        self.answers: dict[int, Json] = {}

    def send(self, repo: Repo | None = None, path: str = "", source: Json | None = None, **request: Any) -> int:
        """Start a call, and return its id."""
        if repo:
            request = {
                "repo": {"repo": repo.url},
                "source": {"repoURL": repo.url, "path": path} | (source or {}),
                "app_name": path.rsplit("/")[-1] or "app",
                "app_label_key": "app.kubernetes.io/instance",
                "namespace": "dest",
            } | request
        return self.send_raw(request)

    def send_raw(self, request: Json) -> int:
        assert self.process.stdin
        call = next(self.ids)
        self.process.stdin.write(json.dumps(request | {"id": call}) + "\n")
        self.process.stdin.flush()
        return call

    def receive(self, call: int) -> Json:
        assert self.process.stdout
        while call not in self.answers:
            answer = json.loads(self.process.stdout.readline())
            answer["objects"] = [json.loads(line) for line in answer.get("text", "").split("\n")[:-1]]
            self.answers[answer["id"]] = answer
        return self.answers.pop(call)

    def ask(self, *args: Any, **request: Any) -> Json:
        return self.receive(self.send(*args, **request))

    def render(self, *args: Any, **request: Any) -> Json:
        answer = self.ask(*args, **request)
        assert "error" not in answer, answer["error"]
        return answer

    def metric(self, name: str) -> Any:
        lines = self.ask(call="metrics")["value"].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.communicate(timeout=60)
            assert self.process.returncode == 0


@pytest.fixture(name="start")
def start_fixture(workbench: Workbench) -> Iterator[Callable[..., Renderer]]:
    """Starts renderers, which share one cache directory unless told otherwise."""
    require("helm", "kustomize")
    started = []

    def start(**settings: Any) -> Renderer:
        started.append(Renderer(workbench, **settings))
        return started[-1]

    yield start
    for renderer in started:
        renderer.close()
