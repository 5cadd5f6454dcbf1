"""The few Kubernetes calls that a scenario needs."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .util import Json, in_background

GROUPS = {
    "/api/v1": "configmaps endpoints events limitranges namespaces persistentvolumeclaims persistentvolumes pods "
    "resourcequotas secrets serviceaccounts services",
    "/apis/apiextensions.k8s.io/v1": "customresourcedefinitions",
    "/apis/apps/v1": "daemonsets deployments replicasets statefulsets",
    "/apis/argoproj.io/v1alpha1": "applications applicationsets appprojects",
    "/apis/autoscaling/v2": "horizontalpodautoscalers",
    "/apis/batch/v1": "cronjobs jobs",
    "/apis/coordination.k8s.io/v1": "leases",
    "/apis/networking.k8s.io/v1": "ingresses networkpolicies",
    "/apis/rbac.authorization.k8s.io/v1": "clusterrolebindings clusterroles rolebindings roles",
}
PREFIXES = {resource: prefix for prefix, resources in GROUPS.items() for resource in resources.split()}
CLUSTER_SCOPED = {"clusterrolebindings", "clusterroles", "customresourcedefinitions", "namespaces", "persistentvolumes"}
LINK_ERRORS = (OSError, http.client.HTTPException)


def resource_path(resource: str, namespace: str = "", name: str = "") -> str:
    scope = f"/namespaces/{namespace}" if namespace and resource not in CLUSTER_SCOPED else ""
    return f"{PREFIXES[resource]}{scope}/{resource}" + (f"/{name}" if name else "")


class ApiError(OSError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, port: int, ca: Path, token: str) -> None:
        self.port, self.token = port, token
        self.tls = ssl.create_default_context(cafile=ca)
        self._local = threading.local()

    def connect(self, timeout: float | None = 90) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=timeout)

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        """One request, sent again if the kept connection turns out to be dead."""
        link = getattr(self._local, "link", None)
        reused, self._local.link = link is not None, None
        link = link or self.connect()
        try:
            link.request(method, path, body, {"Authorization": f"Bearer {self.token}"} | headers)
            reply = link.getresponse()
            data = reply.read()
        except LINK_ERRORS:
            link.close()
            if reused:
                return self._exchange(method, path, body, headers)
            raise
        self._local.link = link
        return reply.status, data

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        media: str = "application/json",
        accept: str = "application/json, */*",
    ) -> Any:
        """The decoded reply. A GET or DELETE of something absent gives None; other refusals raise ApiError."""
        payload = None if body is None else (body if isinstance(body, str) else json.dumps(body)).encode()
        for _ in range(60):
            status, data = self._exchange(method, path, payload, {"Content-Type": media, "Accept": accept})
            if status != 429:
                break
            time.sleep(0.5)
        if status == 404 and method in ("GET", "DELETE"):
            return None
        if status >= 300:
            raise ApiError(status, f"{method} {path}: {status} {data[:600].decode(errors='replace')}")
        return json.loads(data) if data[:1] == b"{" else data.decode()

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def names(self, collection: str) -> list[str]:
        listing = self.call(
            "GET", collection, accept="application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        )
        return [item["metadata"]["name"] for item in listing["items"] or []]

    def create(self, collection: str, body: Json) -> Any:
        return self.call("POST", collection, body)

    def merge(self, path: str, body: Json) -> Any:
        return self.call("PATCH", path, body, "application/merge-patch+json")

    def apply(self, path: str, body: Json | str) -> Any:
        """Server-side apply of an object, or of one YAML document."""
        return self.call("PATCH", f"{path}?fieldManager=lab&force=true", body, "application/apply-patch+yaml")

    def delete(self, path: str) -> Any:
        return self.call("DELETE", path)


class Follower:
    """Calls on_event(type, object) for each object and each later change, across API server restarts."""

    def __init__(self, api: Api, collection: str, on_event: Callable[[str, Json], None]) -> None:
        self._api, self._on_event = api, on_event
        self._url = collection + ("&" if "?" in collection else "?")
        self._known: dict[str, Json] = {}
        self._stopped = threading.Event()
        self._socket: socket.socket | None = None
        in_background(self._run)

    def stop(self) -> None:
        self._stopped.set()
        if self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _run(self) -> None:
        while not self._stopped.is_set():
            with contextlib.suppress(*LINK_ERRORS, json.JSONDecodeError):
                if listing := self._api.get(self._url):
                    self._replace(listing["items"])
                    self._watch(listing["metadata"]["resourceVersion"])
            self._stopped.wait(0.2)

    def _deliver(self, event: str, item: Json) -> None:
        if event == "DELETED":
            self._known.pop(item["metadata"]["uid"], None)
        else:
            self._known[item["metadata"]["uid"]] = item
        self._on_event(event, item)

    def _replace(self, items: list[Json]) -> None:
        for uid in self._known.keys() - {item["metadata"]["uid"] for item in items}:
            self._deliver("DELETED", self._known[uid])
        for item in items:
            self._deliver("MODIFIED" if item["metadata"]["uid"] in self._known else "ADDED", item)

    def _watch(self, version: str) -> None:
        with contextlib.closing(self._api.connect(timeout=None)) as link:
            link.request(
                "GET",
                f"{self._url}watch=1&resourceVersion={version}",
                headers={"Authorization": f"Bearer {self._api.token}"},
            )
            self._socket = link.sock
            if self._stopped.is_set():
                return
            for line in link.getresponse():
                event = json.loads(line)
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                self._deliver(event["type"], event["object"])
