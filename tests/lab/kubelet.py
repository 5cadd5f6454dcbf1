"""A stand-in for the kubelet: it runs nothing, and reports what became of each Pod.

The annotation or label `lab/pod` chooses, and may be changed on a Pod that has not ended:

    ok (default)   Running and Ready; Succeeded if the Pod is not restarted, as a Job's is not
    fail           in CrashLoopBackOff; Failed if the Pod is not restarted
    wait           Running, but neither Ready nor finished
    ignore         left alone, for a test that writes the status itself

Pods with the label `lab/bystander` are not even watched.
"""

from __future__ import annotations

from .api import Api, ApiError, Follower, resource_path
from .util import Json, dig

FATE = "lab/pod"


def _status(pod: Json, fate: str) -> Json | None:
    runs_once = pod["spec"].get("restartPolicy") != "Always"
    ready, state = False, None
    if fate == "ok":
        phase, ready = ("Succeeded", False) if runs_once else ("Running", True)
    elif fate == "wait":
        phase = "Running"
    elif fate == "fail" and runs_once:
        phase, state = "Failed", {"terminated": {"exitCode": 1, "reason": "Error"}}
    elif fate == "fail":
        phase, state = "Running", {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off restarting"}}
    else:
        return None
    containers = (
        [
            {"name": c["name"], "image": c["image"], "imageID": "", "ready": False, "restartCount": 0, "state": state}
            for c in pod["spec"]["containers"]
        ]
        if state
        else None
    )
    return {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}], "containerStatuses": containers}


def _summary(status: Json) -> tuple[object, ...]:
    return status.get("phase"), dig(status, "conditions.0.status"), bool(status.get("containerStatuses"))


def start_kubelet(api: Api) -> Follower:
    def report(event: str, pod: Json) -> None:
        meta = pod["metadata"]
        if event == "DELETED" or "deletionTimestamp" in meta or pod["status"]["phase"] in ("Succeeded", "Failed"):
            return
        status = _status(pod, (meta.get("labels", {}) | meta.get("annotations", {})).get(FATE, "ok"))
        if not status or _summary(status) == _summary(pod["status"]):
            return
        try:
            api.merge(resource_path("pods", meta["namespace"], meta["name"]) + "/status", {"status": status})
        except ApiError as error:
            if error.status >= 500:
                raise

    return Follower(api, "/api/v1/pods?labelSelector=!lab/bystander", report)
