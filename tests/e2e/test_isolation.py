"""One Application's trouble stays its own."""

import json

from lab import config_map
from lab.fleet import Fleet
from lab.relay import Relay


def test_a_cluster_that_hangs_holds_up_no_other(lab):
    repo, quiet = lab.repo(), lab.repo("quiet")
    names = [f"far-{n}" for n in range(12)]
    repo.commit({f"{name}/c.yaml": config_map(name, v=1) for name in names})
    quiet.commit({"near/c.yaml": config_map("near", v=1)})
    with Relay(lab.plane.apiserver.port) as relay:
        server = f"https://127.0.0.1:{relay.port}"
        config = {"bearerToken": lab.token, "tlsClientConfig": {"insecure": True}}
        lab.secret("far", {"name": "far", "server": server, "config": json.dumps(config)}, "cluster")
        for name in names:
            lab.app(name, repo, name, destination={"server": server, "namespace": lab.dest})
        lab.app("near", quiet, "near")
        shard = lab.up("--status-processors", 2)
        for name in (*names, "near"):
            lab.wait_settled(name)
        relay.forget()
        stuck = repo.commit({f"{name}/c.yaml": config_map(name, v=2) for name in names})
        lab.refresh(names[0])
        lab.wait("the commit seen", lambda: stuck in shard.output())
        revision = quiet.commit({"near/c.yaml": config_map("near", v=2)})
        lab.refresh("near")
        lab.wait_settled("near", revision)
        assert {lab.get("configmaps", name)["data"]["v"] for name in names} == {"1"}


def test_a_prune_ends_although_commits_keep_coming(lab):
    fleet = Fleet(lab, 2)
    script = "sleep 2; cat made.txt"
    fleet.commit({"slow/made.txt": config_map("slow"), "app-0/old.yaml": config_map("old")}, refresh=False)
    lab.app("slow", fleet.repo, "slow", source={"plugin": {"name": "slow"}})
    fleet.start("a", "--plugin-dir", lab.plugin_dir("slow", {"generate": {"command": ["sh", "-c", script]}}))
    fleet.wait_settled()
    lab.wait_settled("slow")
    fleet.commit({"app-0/old.yaml": None, "README": "0"})
    numbers = iter(range(1, 1000))

    def commit_and_look():
        fleet.commit({"README": str(next(numbers))})
        lab.wait("the commit seen", lambda: lab.status("app-1", "sync.revision") == fleet.revision)
        return fleet.deleted

    assert lab.wait("the prune", commit_and_look) == ["old"]


def test_events_wait_for_the_syncs_and_all_arrive(lab):
    fleet = Fleet(lab, 40)
    fleet.start("a", "--status-processors", 1)
    fleet.wait_settled()

    def told():
        return {e["involvedObject"]["name"] for e in lab.items("events", lab.ns) if e["reason"] == "OperationCompleted"}

    lab.wait("every Event", lambda: told() == set(fleet.names))
    order = [write.resource for write in lab.writes() if write.resource in ("events", "configmaps")]
    assert order[:30] == ["configmaps"] * 30
