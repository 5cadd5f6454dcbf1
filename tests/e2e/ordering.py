"""What the tests of holds, dependencies and overtaking share."""

from __future__ import annotations

import json
from typing import Any

from lab import Lab, dig

WAVE, HOOK = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/hook"
NO_WAVE_DELAY = {"ARGOCD_SYNC_WAVE_DELAY": "0"}


def value(lab: Lab, name: str) -> Any:
    """The key `v` of a ConfigMap, or None."""
    return dig(lab.get("configmaps", name), "data.v")


def refreshed(lab: Lab, name: str) -> Any:
    """The Application as the pass that answered a refresh left it, with any sync that it started."""
    lab.refresh(name)

    def answered() -> Any:
        app = lab.get("applications", name)
        return "argocd.argoproj.io/refresh" not in app["metadata"].get("annotations", {}) and app

    return lab.wait(f"a refresh of {name}", answered)


def assert_rests(lab: Lab, name: str) -> None:
    app = refreshed(lab, name)
    assert "operation" not in app
    assert app["status"]["sync"]["status"] == "OutOfSync"


def wait_explained(lab: Lab, name: str, text: str) -> None:
    def explained() -> bool:
        answer = lab.flotilla("explain", name, "-o", "json", check=False).stdout
        return text in json.loads(answer or "{}").get("explanation", "")

    lab.wait(f"{name} explained with {text!r}", explained)


def wait_for_message(lab: Lab, name: str, text: str) -> None:
    lab.wait(f"{name}: {text}", lambda: text in lab.status(name, "operationState.message", ""))


def let_pods_run(lab: Lab, name: str) -> None:
    def waiting() -> Any:
        return [
            pod["metadata"]["name"]
            for pod in lab.items("pods")
            if pod["metadata"]["labels"]["app"] == name and pod["metadata"]["annotations"]["lab/pod"] == "wait"
        ]

    for pod in lab.wait(f"a Pod of {name}", waiting):
        lab.patch("pods", pod, {"metadata": {"annotations": {"lab/pod": "ok"}}})
