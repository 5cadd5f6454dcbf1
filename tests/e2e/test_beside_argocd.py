"""Flotilla's controller while Argo CD's is also running: shadow mode, and the guard against both acting."""

import time
import urllib.error

import pytest

from lab import ARGOCD, FLOTILLA, config_map, deployment, dig
from lab.process import http_get


def test_shadow_writes_nothing_and_reports_a_different_verdict(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", colour="red"), "b/b.yaml": deployment("b")})
    for name in "ab":
        lab.app(name, repo, name)
    lab.repo_server(FLOTILLA)
    argocd = lab.controller(ARGOCD, name="argocd")
    for name in "ab":
        lab.wait_settled(name)
    argocd.kill()
    lab.run("redis-cli", "-p", lab.redis.port, "flushall")

    since = time.time()
    shadow = lab.controller(FLOTILLA, "--shadow", name="shadow", redis=True)
    lab.wait("both compared", lambda: shadow.has_metrics() and shadow.metric("argocd_app_reconcile_count") >= 2)
    assert "differs" not in shadow.output()

    # With Argo CD stopped its verdict stays Synced, while ours follows the cluster.
    tracked = lab.patch("configmaps", "a", {"data": {"colour": "green"}})["metadata"]["annotations"]
    extra = {key: value.replace("/a", "/extra") for key, value in tracked.items() if key.endswith("-id")}
    lab.create("configmaps", config_map("extra", extra))
    shadow.wait_for_log(f"sync: Flotilla OutOfSync, Argo CD Synced; prune: Flotilla ConfigMap {lab.dest}/extra")
    assert [shadow.metric("flotilla_shadow_difference", name=name) for name in "ab"] == [1, 0]
    shadow.stop()
    assert [event for event in lab.requests(since) if event.is_write and event.shard == "shadow"] == []
    assert lab.run("redis-cli", "-p", lab.redis.port, "dbsize").stdout.strip() == "0"


def test_flotilla_stands_still_while_argocd_writes_and_resumes_after(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", colour="red")})
    lab.app("a", repo, "a")
    lab.repo_server(FLOTILLA)
    fast = ("--app-resync", "1", "--app-resync-jitter", "0")
    argocd = lab.controller(ARGOCD, *fast, name="argocd")
    lab.wait_settled("a")

    shard = lab.controller(FLOTILLA, "--app-resync", "4", name="ours")
    shard.wait_for_log("standing still because Argo CD's application controller wrote")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        http_get(shard.metrics_port, "/readyz")
    argocd.kill()
    since = time.time()
    lab.patch("configmaps", "a", {"data": {"colour": "green"}})
    quiet_until = since
    while shard.metric("flotilla_standing_still"):
        quiet_until = time.time() - 1
        assert quiet_until < since + 90
        time.sleep(0.1)

    lab.wait("the edit undone", lambda: dig(lab.get("configmaps", "a"), "data.colour") == "red")
    assert min(event.time for event in lab.writes(since) if event.shard == "ours") >= quiet_until
    assert http_get(shard.metrics_port, "/readyz") == "ok\n"
