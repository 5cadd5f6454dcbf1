"""The API server's audit log: the witness of who wrote what."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from .util import Json, dig

WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


@dataclass(frozen=True)
class AuditEvent:
    time: float  # when the request arrived, as time.time() counts
    user: str
    agent: str
    shard: str | None
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int
    uri: str

    @property
    def is_write(self) -> bool:
        """Whether it asked for a change, successfully or not."""
        return self.verb in WRITE_VERBS and "dryRun=" not in self.uri

    @property
    def ok(self) -> bool:
        return 200 <= self.code < 300


def _event(entry: Json) -> AuditEvent:
    agent, target = entry.get("userAgent", ""), entry.get("objectRef", {})
    shard = re.search(r"\bshard/(\S+)", agent)
    return AuditEvent(
        time=datetime.fromisoformat(entry["requestReceivedTimestamp"].replace("Z", "+00:00")).timestamp(),
        user=entry["user"]["username"],
        agent=agent,
        shard=shard[1] if shard else None,
        verb=entry["verb"],
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=dig(entry, "responseStatus.code", 0),
        uri=entry["requestURI"],
    )


class AuditReader:
    """The requests from now on of the service accounts of one namespace, to any API server of the plane."""

    def __init__(self, directory: Path, namespace: str) -> None:
        self._directory = directory
        self._user = f'"username":"system:serviceaccount:{namespace}:'.encode()
        self._offsets = {log: log.stat().st_size for log in directory.glob("*.log")}
        self._events: dict[str, AuditEvent] = {}

    def events(self) -> list[AuditEvent]:
        for log in self._directory.glob("*.log"):
            with log.open("rb") as stream:
                stream.seek(self._offsets.get(log, 0))
                whole, end, _ = stream.read().rpartition(b"\n")
            self._offsets[log] = self._offsets.get(log, 0) + len(whole) + len(end)
            for line in whole.split(b"\n"):
                if self._user in line:
                    entry = json.loads(line)
                    self._events[entry["auditID"]] = _event(entry)  # A watch is logged at its start and its end.
        return sorted(self._events.values(), key=lambda event: event.time)
