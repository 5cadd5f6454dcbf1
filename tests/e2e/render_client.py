"""Talks to tests/drivers/render_driver.c: a real renderer, on real repositories, without a cluster."""

import itertools
import json
import subprocess

import pytest

from lab import flotilla_binary
from lab.tools import require

CHART = "apiVersion: v2\nname: {name}\nversion: 1.0.0\n"
ECHO_TEMPLATE = """apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-{{ .Chart.Name }}", namespace: "{{ .Release.Namespace }}"}
data: {values: {{ toJson .Values | quote }}, kube: "{{ .Capabilities.KubeVersion.Version }}"}
"""


def chart(path, name="echo", dependencies=None, values="{}\n"):
    """The files of a chart that renders its own values."""
    needs = f"dependencies: {json.dumps(dependencies)}\n" if dependencies else ""
    return {
        f"{path}/Chart.yaml": CHART.format(name=name) + needs,
        f"{path}/values.yaml": values,
        f"{path}/templates/echo.yaml": ECHO_TEMPLATE,
    }


def values_of(objects, index=0):
    return json.loads(objects[index]["data"]["values"])


def names_of(objects):
    return [item["metadata"]["name"] for item in objects]


class Renderer:
    def __init__(self, workbench, env=None, **settings):
        settings = {"cacheDir": str(workbench.dir / "cache")} | settings
        argv = [flotilla_binary().parent / "tests/drivers/render_driver", json.dumps(settings)]
        self.process = subprocess.Popen(
            argv, env=workbench.env | (env or {}), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.ids, self.answers = itertools.count(1), {}

    def send(self, repo=None, path="", source=None, **request):
        """Start a call, and return its id."""
        if repo:
            url = getattr(repo, "url", repo)
            request = {
                "repo": {"repo": url},
                "source": {"repoURL": url, "path": path} | (source or {}),
                "app_name": path.rsplit("/")[-1] or "app",
                "app_label_key": "app.kubernetes.io/instance",
                "namespace": "dest",
            } | request
        return self.send_raw(request)

    def send_raw(self, request):
        request["id"] = next(self.ids)
        self.process.stdin.write(json.dumps(request) + "\n")
        self.process.stdin.flush()
        return request["id"]

    def receive(self, call):
        while call not in self.answers:
            answer = json.loads(self.process.stdout.readline())
            answer["objects"] = [json.loads(line) for line in answer.get("text", "").split("\n")[:-1]]
            self.answers[answer["id"]] = answer
        return self.answers.pop(call)

    def ask(self, *args, **request):
        return self.receive(self.send(*args, **request))

    def render(self, *args, **request):
        answer = self.ask(*args, **request)
        assert "error" not in answer, answer["error"]
        return answer

    def metric(self, name):
        return self.ask(call="metric", name=name)["value"]

    def close(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=60)
            assert self.process.returncode == 0


@pytest.fixture(name="start")
def start_fixture(workbench):
    """Starts renderers, which share one cache directory unless told otherwise."""
    require("helm", "kustomize")
    started = []

    def start(**settings):
        started.append(Renderer(workbench, **settings))
        return started[-1]

    yield start
    for renderer in started:
        renderer.close()
