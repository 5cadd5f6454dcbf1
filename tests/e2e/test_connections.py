"""The controller when its connections are in trouble: to etcd's past, to a wordy peer, and for want of descriptors."""

import os
import resource
import shutil
import socket

import pytest

from lab import ARGOCD, FLOTILLA, Lab, Plane, config_map, dig, in_parallel
from lab.process import http_get


def test_a_stock_repo_servers_long_error_arrives_with_its_cause(lab):
    repo = lab.repo()
    template = '{{ fail (printf "CAUSE %s" (randAlphaNum 200000)) }}'
    repo.commit({"bad/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0\n", "bad/templates/t.yaml": template})
    lab.app("bad", repo, "bad")
    lab.repo_server(ARGOCD)
    lab.controller(FLOTILLA)
    message = lab.wait("the condition", lambda: lab.conditions("bad").get("ComparisonError"))
    assert "CAUSE" in message


def test_running_out_of_descriptors_is_logged_once_and_passes(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", n=1)})
    lab.app("a", repo, "a")
    shard = lab.up()
    lab.wait_settled("a")
    pid = shard.popen.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    scarce = len(os.listdir(f"/proc/{pid}/fd")) + 5
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (scarce, limits[1]))
    callers = [socket.create_connection(("127.0.0.1", shard.metrics_port)) for _ in range(50)]
    shard.wait_for_log(f"the limit of {scarce} open files is reached")
    revision = repo.commit({"a/a.yaml": config_map("a", n=2)})
    lab.refresh("a")
    lab.wait("the failed refresh", lambda: not dig(lab.get("applications", "a"), "metadata.annotations"))
    for caller in callers:
        caller.close()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert http_get(shard.metrics_port, "/healthz") == "ok\n"
    lab.wait("the commit", lambda: lab.settled("a", revision) or lab.refresh("a"))
    assert shard.output().count("new connections fail") == 1
    assert len(shard.output().splitlines()) < 60


def test_one_cluster_under_two_urls_that_differ_in_their_query(lab):
    server = lab.plane.apiserver
    repo = lab.repo()
    repo.commit({f"{name}/c.yaml": config_map(name) for name in "ab"})
    for name, url in {"a": f"{server.url}?account=a", "b": f"{server.url}/?account=b#2"}.items():
        config = f'{{"bearerToken": "{lab.token}", "tlsClientConfig": {{"insecure": true}}}}'
        lab.secret(name, {"name": name, "server": url, "config": config}, "cluster")
        lab.app(name, repo, name, destination={"server": url, "namespace": lab.dest})
    lab.up()
    for name in "ab":
        lab.wait_settled(name)
        assert lab.get("configmaps", name)


@pytest.mark.own_plane
def test_the_cluster_comes_level_with_git_after_etcd_is_restored():
    with Plane(audited=False) as plane, Lab(plane) as lab:
        repo = lab.repo()
        repo.commit({"a/a.yaml": config_map("a", n=1), "a/b.yaml": config_map("b", n=1)})
        lab.app("a", repo, "a")
        lab.up()
        lab.wait_settled("a")
        plane.etcd.freeze()
        shutil.copytree(plane.dir / "etcd", plane.dir / "backup")
        plane.etcd.thaw()
        in_parallel(lambda n: lab.create("configmaps", {"metadata": {"name": f"later-{n}"}}), range(400), 4)
        revision = repo.commit({"a/a.yaml": config_map("a", n=2)})
        lab.refresh("a")
        lab.wait_settled("a", revision)

        plane.apiserver.kill()
        plane.etcd.kill()
        shutil.rmtree(plane.dir / "etcd")
        (plane.dir / "backup").rename(plane.dir / "etcd")
        plane.etcd.start()
        plane.apiserver.start()
        lab.patch("configmaps", "b", {"data": {"n": "drift"}})
        lab.wait("Git's values", lambda: [dig(lab.get("configmaps", name), "data.n") for name in "ab"] == ["2", "1"])
        lab.refresh("a")
        lab.wait("a refresh", lambda: not dig(lab.get("applications", "a"), "metadata.annotations"))
        assert dig(lab.get("applications", "a"), "status.sync.revision") == revision
