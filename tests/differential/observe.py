"""What is compared, with everything that differs from run to run taken out."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any

from lab import AuditEvent, Json, dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
OTHER_MANAGERS = ("kube-controller-manager", "kube-apiserver")
ASSIGNED_BY_THE_CLUSTER = {
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "deployment.kubernetes.io/revision",
    "kubernetes.io/metadata.name",
}
Scrub = Callable[[str], str]


def _without_assigned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_assigned(item) for key, item in value.items() if key not in ASSIGNED_BY_THE_CLUSTER}
    return [_without_assigned(item) for item in value] if isinstance(value, list) else value


def _digest(text: str, scrub: Scrub) -> str:
    return hashlib.sha256(scrub(text).encode()).hexdigest()[:10]


def _without_status(applied: str) -> str:
    """RespectIgnoreDifferences copies the live status, with its times, into what is applied."""
    manifest = json.loads(applied)
    return (
        json.dumps(manifest, sort_keys=True, separators=(",", ":")) + "\n" if manifest.pop("status", None) else applied
    )


def live_object(item: Json, scrub: Scrub) -> Json:
    """The spec and last-applied are long, and are compared by digest."""
    item = _without_assigned(item)
    metadata = item.pop("metadata")
    kept = {key: value for key, value in item.items() if key not in ("apiVersion", "kind", "status")}
    if "spec" in kept:
        kept["spec"] = _digest(json.dumps(kept["spec"], sort_keys=True), scrub)
    annotations = metadata.get("annotations", {})
    if LAST_APPLIED in annotations:
        kept["applied"] = _digest(_without_status(annotations.pop(LAST_APPLIED)), scrub)
    kept |= {f"@{key.removeprefix('argocd.argoproj.io/')}": value for key, value in annotations.items()}
    return kept | {key: metadata[key] for key in ("labels", "finalizers") if metadata.get(key)}


def managers(item: Json) -> str:
    entries = item["metadata"].get("managedFields", [])
    return " ".join(sorted(f"{e['manager']}:{e['operation']}" for e in entries if e["manager"] not in OTHER_MANAGERS))


def _resource(entry: Json) -> str:
    flags = [flag for flag in ("hook", "requiresPruning", "requiresDeletionConfirmation") if entry.get(flag)]
    wave = [f"wave={entry['syncWave']}"] if entry.get("syncWave") else []
    return " ".join([f"{entry['kind']}/{entry.get('name', '')}", entry.get("status", "-"), *flags, *wave])


def _result(entry: Json) -> str:
    """A refusal is worded by kubectl on one side, and reconciling RBAC adds its own words; the rest must be equal."""
    fields = ("syncPhase", "group", "version", "kind", "namespace", "name", "status", "hookType", "hookPhase")
    plain = entry.get("status") != "SyncFailed" and not entry["group"].startswith("rbac.")
    words = [entry.get(field) or "-" for field in fields] + entry.get("images", [])
    return " ".join(words) + (f": {entry.get('message', '').split('. Warning: ')[0]}" if plain else "")


def _operation(state: Json) -> Json:
    message = state.get("message", "").split(", reason: ")[0].split("ComparisonError: ")[0]
    message = ";".join(dict.fromkeys(message.split(";")))  # Argo CD may name one condition twice.
    request = state["operation"]
    summary = {
        "phase": state["phase"],
        "message": message,
        "retries": state.get("retryCount"),
        "revision": dig(state, "syncResult.revision"),
        "revisions": dig(state, "syncResult.revisions"),
        "request": {key: value for key, value in request["sync"].items() if key != "source"},
        "by": request.get("initiatedBy"),
        "retry": {key: value for key, value in request.get("retry", {}).items() if value},
        "results": sorted(map(_result, dig(state, "syncResult.resources", []))),
    }
    return {key: value for key, value in summary.items() if value}


def application(app: Json | None) -> Json:
    if not app:
        return {"status": "deleted"}
    status, state = app.get("status", {}), dig(app, "status.operationState")
    deleting = " deleting" if "deletionTimestamp" in app["metadata"] else ""
    return {
        "status": f"{dig(status, 'sync.status')} {dig(status, 'health.status')}{deleting}",
        "finalizers": sorted(app["metadata"].get("finalizers", [])),
        "conditions": sorted({condition["type"] for condition in status.get("conditions", [])}),
        "resources": sorted(map(_resource, status.get("resources", []))),
        "operation": _operation(state) if state else None,
        "history": [f"{entry['id']} {entry.get('revision')}" for entry in status.get("history", [])],
    }


def health(app: Json | None) -> list[str]:
    assessed = [entry for entry in dig(app, "status.resources", []) if "health" in entry]
    return sorted(
        f"{e['kind']}/{e['name']} {dig(e, 'health.status')}: {dig(e, 'health.message', '')}" for e in assessed
    )


def events(items: list[Json], scrub: Scrub) -> list[str]:
    """Those of operations. Which passing statuses get an Event depends on timing."""
    told = [item for item in items if item["reason"].startswith("Operation")]
    return sorted(scrub(f"{e['type']} {e['reason']}: {e['message'].split(', reason: ')[0]}") for e in told)


def writes(events: Iterable[AuditEvent]) -> list[str]:
    """Like requests in a row may run in parallel, so each such run is one sorted entry. A PUT counts as a PATCH."""
    runs = itertools.groupby(events, lambda event: (event.verb.replace("patch", "update"), event.resource))
    return [f"{verb} {resource} {','.join(sorted({e.name for e in run}))}" for (verb, resource), run in runs]
