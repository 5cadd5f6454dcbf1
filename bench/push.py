"""Signed pushes to Flotilla's webhook on three shards, beside the status writes that nothing can avoid."""

from __future__ import annotations

import hashlib
import hmac
import json
import statistics
import time
import urllib.request

from lab import FLOTILLA, free_port, in_parallel, wait_for
from measuring import TIMEOUT_S, Measurement
from monorepo import Monorepo, name_of

SHARDS = 3
SECRET = "bench"


def start_shards(run: Measurement, apps: int) -> int:
    """Replaces the controllers, and returns the port of one webhook."""
    for controller in run.controllers:
        controller.stop()
    run.lab.patch("secrets", "argocd-secret", {"stringData": {"webhook.github.secret": SECRET}}, run.lab.ns)
    ports = [free_port() for _ in range(SHARDS)]
    run.controllers = [
        # A poll would add its own writes.
        run.lab.controller(
            FLOTILLA, f"--webhook-address=127.0.0.1:{port}", "--app-resync=0", name=f"pushed-{port}", redis=True
        )
        for port in ports
    ]

    def are_level() -> bool:
        shares = [shard.metric("flotilla_applications") if shard.has_metrics() else 0 for shard in run.controllers]
        return sum(shares) == apps and min(shares) > apps / SHARDS / 2

    wait_for("the shards", are_level, TIMEOUT_S, 1)
    return ports[0]


def send(port: int, url: str) -> None:
    body = json.dumps({"repository": {"clone_url": url}}).encode()
    signature = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/webhook", body, headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def push_once(run: Measurement, fleet: Monorepo, port: int, changed: int) -> tuple[float, float]:
    run.calm_down()
    fleet.commit([changed], "pushed")
    start = time.monotonic()
    send(port, fleet.repo.url)
    live = run.since(start, "the push", lambda: fleet.release_of(changed) == "pushed", 0.005)
    return live, run.since(start, "all at the push", fleet.settled)


def write_statuses(run: Measurement, fleet: Monorepo, revision: str) -> float:
    start = time.monotonic()
    status = {"status": {"sync": {"revision": revision}, "reconciledAt": "2000-01-01T00:00:00Z"}}
    in_parallel(lambda n: run.lab.patch("applications", name_of(n), status), fleet.numbers, 8)
    return time.monotonic() - start


def measure(run: Measurement, fleet: Monorepo, count: int) -> None:
    port = start_shards(run, len(fleet.numbers))
    live, everywhere = zip(*(push_once(run, fleet, port, changed) for changed in fleet.plain(count)), strict=True)
    run.calm_down()
    for controller in run.controllers:
        controller.stop()
    run.record(
        push_live_s=statistics.median(live),
        push_all_s=statistics.median(everywhere),
        status_writes_s=statistics.median(write_statuses(run, fleet, f"{n:040}") for n in range(count)),
    )
