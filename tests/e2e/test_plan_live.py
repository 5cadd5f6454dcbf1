"""`flotilla plan --live`: docs/plan.md."""

import json
import time

import pytest

from lab import config_map, manifest
from lab.manifests import deployment
from lab.plans import CASCADE, Checkout, actions, application, chart, warnings

SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {}\nstringData:\n  password: {}\n"


@pytest.fixture
def checkout(lab):
    """Of a fleet that a controller has synced, and no longer looks after."""
    remote = lab.repo()
    files = {"web/web.yaml": deployment("web"), "web/old.yaml": config_map("old"), "web/c.yaml": config_map("c", v=1)}
    files |= {"web/db.yaml": SECRET.format("db", "old-password"), "idle/c.yaml": config_map("idle", v=1)}
    files |= chart(
        "h", "v: 1\n", SECRET.format("h", "x{{ randAlphaNum 9 }}") + "---\n" + config_map("h", v="{{ .Values.v }}")
    )
    child = application("child", namespace=lab.dest, source={"repoURL": remote.url}, metadata=CASCADE)
    files |= {"root/child.yaml": child, "root/c.yaml": config_map("root"), "child/c.yaml": config_map("child")}
    remote.commit(files)
    for name in ("web", "idle", "h"):
        lab.app(name, remote, name)
    lab.app("root", remote, "root", lab.ns)
    controller = lab.up()
    lab.wait(
        "the first sync", lambda: all(lab.status(n, "sync.status") == "Synced" for n in ("web", "idle", "h", "child"))
    )
    controller.stop()
    checkout = Checkout(lab, remote.url)
    checkout.merge(files)
    return checkout


def test_it_compares_with_the_cluster_and_changes_nothing(lab, checkout):
    lab.patch("configmaps", "c", {"data": {"v": "drifted"}})
    lab.patch("configmaps", "idle", {"data": {"v": "drifted"}})
    checkout.write({"web/web.yaml": deployment("web", image="new:2"), "web/old.yaml": None, "h/values.yaml": "v: 2\n"})
    checkout.write({"web/new.yaml": config_map("new"), "web/db.yaml": SECRET.format("db", "new-password")})
    checkout.write({"root/child.yaml": None})
    since, before = time.time(), lab.items("configmaps")
    plan = checkout.plan("--live")
    assert actions(plan) == {
        "web": {"update web", "update c", "update db", "create new", "prune old"},
        "h": {"update h"},
        "root": {"prune child"},
        "child": {"prune child"},
    }
    assert [r["kind"] for app in plan["applications"] for r in app["resources"] if r["name"] == "h"] == ["ConfigMap"]
    assert (plan["notCovered"], warnings(plan, "restart")) == ([], [f"Deployment {lab.dest}/web"])
    assert not any(text in json.dumps(plan) for text in ("-password", "LXBhc3N3b3Jk"))
    tried = {(event.verb, event.name) for event in lab.requests(since) if "dryRun=" in event.uri}
    assert {("patch", "web"), ("create", "new"), ("delete", "old")} <= tried

    # What the server would refuse, and what cannot be tried yet.
    checkout.write({"web/web.yaml": deployment("web").replace('"app": "web"', '"app": "other"')})
    checkout.write({"web/new.yaml": config_map("new", **{"bad key": 1})})
    space = lab.unique("later")
    later = manifest("v1", "ConfigMap", "later", metadata={"namespace": space})
    checkout.write({"web/later.yaml": manifest("v1", "Namespace", space) + "---\n" + later})
    forced = deployment("web", {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"})
    plan = checkout.plan("--live", status=1)
    errors = {r["name"]: r["error"] for app in plan["applications"] for r in app["resources"] if "error" in r}
    assert set(errors) == {"web", "new"}
    assert "immutable" in errors["web"]
    assert [gap["name"] for gap in plan["notCovered"]] == [f"{lab.ns}/web, ConfigMap {space}/later"]
    checkout.write({"web/web.yaml": forced.replace('"app": "web"', '"app": "other"'), "web/new.yaml": None})
    assert "update web" in actions(checkout.plan("--live"))["web"]
    assert [event for event in lab.requests(since) if event.is_write] == []
    assert lab.items("configmaps") == before


def test_admission_refuses_and_a_lack_of_rights_does_not(lab, checkout):
    lab.create("resourcequotas", {"metadata": {"name": "none"}, "spec": {"hard": {"services": "0"}}})
    lab.api.merge(
        lab.path("resourcequotas", "none") + "/status",
        {"status": {"hard": {"services": "0"}, "used": {"services": "0"}}},
    )
    checkout.write({"web/service.yaml": manifest("v1", "Service", "web", spec={"ports": [{"port": 80}]})})
    assert "exceeded quota" in checkout.plan("--live", status=1)["applications"][0]["error"]

    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    lab.create("clusterroles", {"metadata": {"name": lab.unique("reader")}, "rules": rules})
    plan = checkout.plan("--live", env=lab.env_for(token=lab.service_account("reader", lab.unique("reader"))))
    assert actions(plan) == {"web": {"create web"}}
    assert ["dry run could not be made" in gap["reason"] for gap in plan["notCovered"]] == [True]
