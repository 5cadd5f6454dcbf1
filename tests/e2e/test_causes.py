"""`flotilla explain`, the log and Events name what is wrong and who did it."""

import base64
import itertools
import json

import pytest
import yaml

from lab import ARGOCD, config_map, deployment, job, manifest
from lab.fleet import Fleet

OLD, NEW = "first-secret-value", "second-secret-value"
HOOK = "argocd.argoproj.io/hook"


def explain(lab, name):
    return json.loads(lab.flotilla("explain", name, "-o", "json").stdout)


def drift_events(lab):
    return [event for event in lab.items("events", lab.ns) if event["reason"] == "DriftDetected"]


def edit(lab, manager, resource, name, patch):
    path = f"{lab.path(resource, name)}?fieldManager={manager}"
    lab.api.call("PATCH", path, patch, "application/strategic-merge-patch+json")


@pytest.mark.parametrize("options", [[], ["ServerSideApply=true"]])
def test_a_fight_is_named_and_the_printed_rule_ends_it(lab, options):
    repo = lab.repo()
    files = {
        "app/web.yaml": deployment("web", {"example.com/owner": "shop"}),
        "app/login.yaml": manifest("v1", "Secret", "login", stringData={"tls.key": OLD, "user": "me"}),
        "app/flags.yaml": config_map("flags", colour="red", size=1),
    }
    repo.commit(files)
    lab.app("app", repo, "app", options=options)
    shard = lab.up("--self-heal-backoff-timeout-seconds", 0, "--self-heal-timeout-seconds", 0)
    lab.wait_settled("app")
    assert "drift" not in explain(lab, "app")
    containers = [{"name": "main", "image": "registry.example/mirror:2"}]
    pod = {"metadata": {"annotations": {"example.com/owner": None}}}
    edits = {
        "web": (
            "scaler",
            "deployments",
            pod | {"spec": {"replicas": 3, "template": {"spec": {"containers": containers}}}},
        ),
        "login": ("rotator", "secrets", {"stringData": {"tls.key": NEW}}),
    }

    heals = itertools.count(1)

    def drifts():
        return {drift["name"]: drift for drift in explain(lab, "app").get("drift", [])}

    def wait_for_heal():
        count = next(heals)
        counted = "operationState.operation.sync.autoHealAttemptsCount"
        lab.wait(f"heal {count}", lambda: lab.status("app", counted) == count and lab.settled("app"))

    def fight(name):
        manager, resource, patch = edits[name]
        edit(lab, manager, resource, name, patch)
        wait_for_heal()

    for name in edits:
        fight(name)
    assert "ignoreDifferences" not in lab.flotilla("explain", "app").stdout
    for _ in range(2):
        for name in edits:
            fight(name)
    assert {field["field"]: field["managers"] for field in drifts()["web"]["fields"]} == {
        'metadata.annotations."example.com/owner"': [],
        "spec.replicas": ["scaler"],
        "spec.template.spec.containers[name=main].image": ["scaler"],
    }
    text = lab.flotilla("explain", "app").stdout
    assert 'data."tls.key" was changed by rotator. It was healed 3 times since 2' in text
    assert 'metadata.annotations."example.com/owner" was removed' in text
    named = f"Secret {lab.dest}/login has drifted: data."
    lab.wait("six Events", lambda: len(drift_events(lab)) == 6)
    (warning,) = (e["message"] for e in drift_events(lab) if e["type"] == "Warning" and named in e["message"])
    assert "was changed by rotator. It was healed 2 times" in warning
    assert "was changed by rotator. It was healed 2 times" in shard.output()
    everything = text + json.dumps([explain(lab, "app"), lab.items("events", lab.ns)]) + shard.output()
    for value in (OLD, NEW):
        assert value not in everything and base64.b64encode(value.encode()).decode() not in everything

    patch = yaml.safe_load("\n".join(line for line in text.splitlines() if line.startswith("  ")))
    patch["spec"]["syncPolicy"]["syncOptions"] += options
    lab.patch("applications", "app", patch)
    lab.refresh("app")
    lab.wait("the refresh", lambda: "annotations" not in lab.get("applications", "app")["metadata"])
    for name, (manager, resource, change) in edits.items():
        edit(lab, manager, resource, name, change)
    # Neither the heal of another object nor a commit to this one takes the fields back.
    edit(lab, "person", "configmaps", "flags", {"data": {"colour": "blue"}})
    wait_for_heal()
    revision = repo.commit({"app/web.yaml": deployment("web", {"example.com/owner": "shop", "new": "1"})})
    lab.refresh("app")
    lab.wait_settled("app", revision)
    web = lab.get("deployments", "web")
    assert (web["spec"]["replicas"], web["metadata"]["annotations"]["new"]) == (3, "1")
    assert web["spec"]["template"]["spec"]["containers"][0]["image"] == containers[0]["image"]
    assert base64.b64decode(lab.get("secrets", "login")["data"]["tls.key"]).decode() == NEW
    assert {name: drift["heals"] for name, drift in drifts().items()} == {"web": 3, "login": 3, "flags": 1}


def test_drift_that_is_not_healed_is_told_from_a_commit_even_after_a_restart(lab):
    repo, names = lab.repo(), ["edited", "deleted", "committed"]
    repo.commit({f"app/{name}.yaml": config_map(name, colour="red") for name in names})
    lab.app("app", repo, "app", automated=False)
    shard = lab.up()
    lab.sync("app")
    lab.wait_settled("app")

    def sentences():
        return sorted(drift["explanation"] for drift in explain(lab, "app").get("drift", []))

    edit(lab, "kubectl-edit", "configmaps", "edited", {"data": {"colour": "blue"}})
    lab.delete("configmaps", "deleted")
    expected = [
        f"ConfigMap {lab.dest}/deleted has drifted: it was deleted. It has not been healed yet.",
        f"ConfigMap {lab.dest}/edited has drifted: data.colour was changed by kubectl-edit. "
        "It has not been healed yet.",
    ]
    lab.wait("both", lambda: len(drift_events(lab)) == 2)
    revision = repo.commit({"app/committed.yaml": config_map("committed", colour="green", size=1)})
    for _ in range(2):
        lab.refresh("app")
        lab.wait("the refresh", lambda: "annotations" not in lab.get("applications", "app")["metadata"])
    assert lab.status("app", "sync.revision") == revision and sentences() == expected
    assert sorted(event["message"] for event in drift_events(lab)) == expected

    shard.stop()
    lab.up().wait_for_log(expected[1])
    assert sentences() == expected[1:]
    lab.sync("app")
    lab.wait_settled("app", revision)
    assert "It was healed once" in sentences()[0]


def test_drift_is_reported_though_neither_the_managers_can_be_read_nor_the_status_stored(lab):
    fleet, role = Fleet(lab, 1), lab.unique("shrinking")
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    lab.create("clusterroles", {"metadata": {"name": role}, "rules": [everything]})
    env = lab.env_for(token=lab.service_account("shrinking", role))

    def may_get():
        return (
            lab.run("kubectl", "get", "--raw", f"/api/v1/namespaces/{lab.dest}", env=env, check=False).returncode == 0
        )

    lab.wait("the Role", may_get)
    shard = fleet.start("a", env=env)
    fleet.wait_settled()
    rules = [everything | {"verbs": ["list", "watch"]}, everything | {"resources": ["leases", "events"]}]
    lab.patch("clusterroles", role, {"rules": rules})
    lab.wait("the smaller Role", lambda: not may_get())
    fleet.tamper("app-0")
    lab.wait("several failed passes", lambda: shard.output().count("will try again") >= 3 and drift_events(lab))
    (event,) = drift_events(lab)
    assert "data.release was changed by a field manager that could not be looked up" in event["message"]
    assert lab.status("app-0", "sync.status") == "Synced"


@pytest.mark.shared
def test_the_cause_of_a_sync_that_argo_cd_ran(lab):
    repo = lab.repo()
    service = manifest("v1", "Service", "web", spec={"type": "Wrong", "ports": [{"port": 80}]})
    hook = job("check", {HOOK: "PostSync"}, fate="fail")
    repo.commit({"refused/a.yaml": service, "hooked/a.yaml": config_map("a"), "hooked/job.yaml": hook})
    lab.repo_server(ARGOCD)
    argocd = lab.controller(ARGOCD)
    for name in ("refused", "hooked"):
        lab.app(name, repo, name, automated=False)
        lab.sync(name)
    lab.wait("both to fail", lambda: all(lab.status(name, "operationState.phase") == "Failed" for name in lab.apps))
    argocd.kill()
    refused = lab.flotilla("explain", "refused").stdout
    assert f"\n  Service {lab.dest}/web: " in refused and 'Unsupported value: "Wrong"' in refused
    assert f"\n  PostSync hook Job {lab.dest}/check: Job has reached" in lab.flotilla("explain", "hooked").stdout
    failure = explain(lab, "hooked")["failedSync"]
    assert (failure["phase"], failure["objectCount"], failure["objects"][0]["hook"]) == ("Failed", 1, "PostSync")


def test_a_shard_that_is_down_or_restarting_is_not_a_fault_of_the_network(lab):
    fleet, seen = Fleet(lab, 1), []
    shard = fleet.start("a", lease="6s")
    fleet.wait_settled()
    shard.kill()
    shard.start()

    def is_back():
        seen.append(explain(lab, "app-0"))
        return "lastRender" in seen[-1]

    lab.wait("the shard's return", is_back)
    assert [result for result in seen if "incomplete" in result] == []
    shard.kill()
    result = explain(lab, "app-0")
    assert "shard a is down" in result["explanation"] and "incomplete" not in result
