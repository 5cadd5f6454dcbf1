"""Plays one scenario against whichever engine serves the lab."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import time
from datetime import datetime, timezone
from typing import Any

from lab import AuditEvent, Json, Lab, Repo, dig, wait_for

from . import objects, observe

STEP_TIMEOUT_S = 300
GRACE_S = 45
EVENTS_LATE_S = 120  # for so long they may wait behind the other scenarios
ACTIONS = ("commit", "sync", "terminate", "approve", "create", "edit", "remove", "spec", "project", "delete", "report")
_audit_lock = threading.Lock()


class Scenario:
    repo: Repo

    def __init__(self, lab: Lab, name: str, number: int, script: Json) -> None:
        self.lab, self.name, self.ns = lab, name, lab.unique(f"s{number}")
        self.script = json.loads(json.dumps(script).replace("$NS", self.ns).replace("$APP", name))
        self.commits: list[str] = []
        self.collections = {"Namespace": objects.collection("Namespace/any", self.ns)}
        self.deleting = False

    def play(self, expected: list[Json] | None = None) -> list[Json]:
        """What each step changed. A step that does not yet look as expected is given some time to."""
        if self.script.get("namespace") != "absent":
            self.lab.create("namespaces", {"metadata": {"name": self.ns}})
        changes: list[Json] = []
        seen: Json = {}
        for index, step in enumerate(self.script["steps"]):
            began = time.time()
            (action,) = (key for key in step if key in ACTIONS)
            getattr(self, f"_{action}")(step[action], step)
            if not self.commits:
                changes.append({})
                continue
            before, seen = seen, self._settle(step, began, seen, expected[index] if expected else None)
            changes.append(self._change(before, seen))
        return changes

    def _change(self, before: Json, now: Json) -> Json:
        change = {key: value for key, value in now.items() if value != before.get(key) and (value or before.get(key))}
        for aspect in {"live", "managers"} & change.keys():
            old, new = before.get(aspect, {}), now[aspect]
            change[aspect] = {key: new.get(key) for key in sorted(old | new) if old.get(key) != new.get(key)}
        change.pop("writes", None)
        return change | ({"writes": now["writes"]} if now["writes"] else {})

    def _settle(self, step: Json, began: float, before: Json, expected: Json | None) -> Json:
        """The observation, once the step's work is done and a refresh changes nothing."""
        last, stable_since = None, None
        grace_s = GRACE_S + (EVENTS_LATE_S if "events" in self.script.get("compare", []) else 0)
        while True:
            app = self._refreshed(began)
            now = self._observe(app, began) if self._is_done(app, step.get("until")) else None
            if now is not None and now == last:
                stable_since = stable_since or time.time()
                matches = expected is None or self.comparable(self._change(before, now)) == self.comparable(expected)
                if matches or time.time() > stable_since + grace_s:
                    return now
            if time.time() > began + STEP_TIMEOUT_S:
                raise TimeoutError(f"{step} did not settle: {json.dumps(observe.application(app))}")
            if now is None:
                self._await_done(step.get("until"))
            elif stable_since or expected is None:
                time.sleep(0.5 if expected else 2)
            last = now

    def _await_done(self, until: str | None) -> None:
        """Without asking for a refresh, which would load the API server and do the engine's watching for it."""
        time.sleep(0.2)
        with contextlib.suppress(TimeoutError):
            wait_for("rest", lambda: self._is_done(self.lab.apps.get(self.name), until), 10, 0.2)

    def comparable(self, change: Json) -> Json:
        return {key: value for key, value in change.items() if key not in self.script.get("intended", {})}

    def _refreshed(self, began: float) -> Any:
        path = self.lab.path("applications", self.name)
        if self.deleting:
            return self.lab.api.get(path)
        asked = self.lab.api.merge(path, {"metadata": {"annotations": {objects.ARGO + "refresh": "normal"}}})

        def answered() -> Any:
            metadata = dig(self.lab.apps.get(self.name), "metadata", {})
            newer = int(metadata.get("resourceVersion", 0)) > int(asked["metadata"]["resourceVersion"])
            return newer and objects.ARGO + "refresh" not in metadata.get("annotations", {})

        self.lab.wait(f"a refresh of {self.name}", answered, max(began + STEP_TIMEOUT_S - time.time(), 30))
        return self.lab.apps[self.name]

    def _is_done(self, app: Json | None, until: str | None) -> bool:
        if until:
            status = observe.application(app)
            words = [*status["status"].split(), *status.get("conditions", [])]
            running = "operation" in (app or {})
            return (until in words and not running) or until in dig(app, "status.operationState.message", "")
        if self.deleting or not app:
            return not app
        return "operation" not in app and dig(app, "status.health.status") != "Progressing"

    def _scrub(self, text: str) -> str:
        text = text.replace(self.repo.url, "$REPO")
        for index, commit in enumerate(self.commits):
            text = text.replace(commit, f"$COMMIT{index}").replace(commit[:7], f"$SHORT{index}")
        text = text.replace(self.ns, "$NS").replace(self.lab.id, "$LAB")
        return re.sub(r"(?<=sync-)\d{10}", "$TIME", text)

    def _is_mine(self, event: AuditEvent) -> bool:
        return event.namespace == self.ns or self.ns in event.name

    def _observe(self, app: Json | None, began: float) -> Json:
        items = {}
        for kind, path in self.collections.items():
            if kind == "Namespace":
                found = [item for item in [self.lab.api.get(f"{path}/{self.ns}")] if item]
            else:
                found = dig(self.lab.api.get(path), "items", [])
            for item in found:
                if self.ns in (item["metadata"].get("namespace") or item["metadata"]["name"]):
                    items[f"{kind}/{item['metadata']['name']}"] = item
        with _audit_lock:
            events = [event for event in self.lab.writes(began) if self._is_mine(event)]
        seen = observe.application(app) | {
            "live": {key: observe.live_object(item, self._scrub) for key, item in items.items()},
            "managers": {key: observe.managers(item) for key, item in items.items()},
            "writes": observe.writes(events),
        }
        if "health" in self.script.get("compare", []):
            seen["health"] = observe.health(app)
        if "events" in self.script.get("compare", []):
            about = f"{self.lab.path('events', '', self.lab.ns)}?fieldSelector=involvedObject.name={self.name}"
            seen["events"] = observe.events(self.lab.api.get(about)["items"], self._scrub)
        return dict(json.loads(self._scrub(json.dumps(seen))))

    def _path(self, key: str) -> str:
        return self.collections.setdefault(key.split("/")[0], objects.collection(key, self.ns))

    def _patch_app(self, patch: Json) -> None:
        self.lab.patch("applications", self.name, patch)

    def _commit(self, files: Json, _: Json) -> None:
        contents: dict[str, str | None] = {"app/README": "Keeps the directory when it has no manifest.\n"}
        for key, description in files.items():
            if not re.match(r"[A-Z]\w+/", key):
                contents[f"app/{key}"] = description
                continue
            self._path(key)
            text = None if description == "gone" else json.dumps(objects.manifest(key, description, self.ns))
            contents[f"app/{key.replace('/', '-').lower()}.json"] = text
        if not self.commits:
            self.repo = self.lab.repo(self.name)
            if other := self.script.get("beside"):
                contents["other/README"] = "The directory of an Application that has no manifest.\n"
        self.commits.append(self.repo.commit(contents))
        if len(self.commits) > 1:
            return
        if other:
            self.lab.app(other, self.repo, "other", self.ns, syncPolicy=None)
        spec = {"syncPolicy": None} | json.loads(json.dumps(self.script.get("app", {})).replace("$REPO", self.repo.url))
        if "project" in self.script:
            rules = dict(self.script["project"])
            labels = rules.pop("labels", None)
            self.lab.project(self.name, **rules)
            if labels:
                self.lab.patch("appprojects", self.name, {"metadata": {"labels": labels}})
            spec["project"] = self.name
        self.lab.app(self.name, self.repo, "app", self.ns, **spec)
        if "sources" in spec:
            self._patch_app({"spec": {"source": None}})

    def _sync(self, request: Json, step: Json) -> None:
        request = json.loads(re.sub(r"\$COMMIT(\d)", lambda match: self.commits[int(match[1])], json.dumps(request)))
        operation = {"initiatedBy": {"username": "person"}, "sync": request, "retry": step.get("retry")}
        self._patch_app({"operation": operation, "status": {"operationState": None}})

    def _terminate(self, *_: object) -> None:
        self._patch_app({"status": {"operationState": {"phase": "Terminating"}}})

    def _approve(self, *_: object) -> None:
        now = datetime.now(timezone.utc).isoformat()
        self._patch_app({"metadata": {"annotations": {objects.ARGO + "deletion-approved": now}}})

    def _spec(self, patch: Json, _: Json) -> None:
        self._patch_app({"spec": patch})

    def _project(self, patch: Json, _: Json) -> None:
        self.lab.patch("appprojects", self.name, {"spec": patch})

    def _report(self, statuses: Json, _: Json) -> None:
        for key, status in statuses.items():
            self.lab.api.merge(f"{self._path(key)}/{key.split('/')[1]}/status?fieldManager=person", {"status": status})

    def _delete(self, finalizers: list[str], _: Json) -> None:
        held = self.lab.get("applications", self.name)["metadata"].get("finalizers", [])
        self._patch_app({"metadata": {"finalizers": held + finalizers}})
        self.lab.delete("applications", self.name)
        self.deleting = True

    def _create(self, described: Json, step: Json) -> None:
        for key, description in described.items():
            body = objects.manifest(key, description, self.ns)
            annotations = body["metadata"].get("annotations", {})
            if objects.ARGO + "tracking-id" in annotations:
                annotations[objects.ARGO + "installation-id"] = self.lab.id
            self.lab.api.create(f"{self._path(key)}?fieldManager={step.get('manager', 'person')}", body)

    def _edit(self, patches: Json, _: Json) -> None:
        for key, patch in patches.items():
            self.lab.api.merge(f"{self._path(key)}/{key.split('/')[1]}?fieldManager=person", patch)

    def _remove(self, keys: list[str], _: Json) -> None:
        for key in keys:
            self.lab.api.delete(f"{self._path(key)}/{key.split('/')[1]}")
