"""Health without a script, in waves and in the Application's status."""

import json

from lab import config_map, manifest

WAVE_1 = {"argocd.argoproj.io/sync-wave": "1"}


def define_widgets(lab):
    """The apiVersion of a new custom kind with a status subresource."""
    group = f"{lab.unique('health')}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [version],
    }
    return group, manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=spec)


def test_a_wave_waits_for_a_custom_resource_that_has_no_script(lab):
    group, definition = define_widgets(lab)
    path = f"/apis/{group}/v1/namespaces/{lab.dest}/widgets/w"

    def report(generation, **conditions):
        listed = [
            {"type": kind, "status": status, "message": f"{kind}={status}"} for kind, status in conditions.items()
        ]
        lab.api.merge(f"{path}/status", {"status": {"observedGeneration": generation, "conditions": listed}})

    def commit(size):
        widget = manifest(f"{group}/v1", "Widget", "w", spec={"size": size})
        return repo.commit(
            {"a/crd.yaml": definition, "a/w.yaml": widget, "a/late.yaml": config_map("late", WAVE_1, size=size)}
        )

    def message():
        return next(
            (r.get("health", {}).get("message") for r in lab.status("a", "resources", []) if r["name"] == "w"), None
        )

    repo = lab.repo()
    commit(1)
    lab.app("a", repo, "a")
    lab.up("--sync-wave-delay", "0")
    lab.wait("the Widget, which has no status yet", lambda: lab.api.get(path))
    report(1, Ready="False")
    lab.wait("the Widget's message", lambda: message() == "Ready=False")
    assert (lab.status("a", "health.status"), lab.get("configmaps", "late")) == ("Progressing", None)
    report(1, Ready="True")
    lab.wait_settled("a")

    second = commit(2)
    lab.refresh("a")
    lab.wait("the new generation", lambda: "generation" in (message() or ""))
    assert lab.get("configmaps", "late")["data"] == {"size": "1"}
    report(2, Ready="True")
    lab.wait_settled("a", second)

    report(2, Ready="False", Stalled="True")
    lab.wait("Degraded", lambda: lab.status("a", "health.status") == "Degraded")


def test_a_looping_script_on_many_objects_costs_other_applications_nothing(lab):
    script = "while obj.data.loops do end return {status = 'Healthy'}"
    lab.settings({"resource.customizations.health.ConfigMap": script})
    repo = lab.repo()
    looping = "---\n".join(config_map(f"c{n}", loops=1) for n in range(300))
    repo.commit({"guilty/all.yaml": looping, "innocent/one.yaml": config_map("one", a=1)})
    for name in ("guilty", "innocent"):
        lab.app(name, repo, name)
    shard = lab.up()
    lab.wait("the cause", lambda: "Lua script ran for more than" in json.dumps(lab.conditions("guilty")))
    assert lab.status("guilty", "health.status") == "Unknown"
    lab.wait_settled("innocent")
    # Every object names the one on which the script was stopped: it was not run on the others.
    assert len({resource["health"]["message"] for resource in lab.status("guilty", "resources")}) == 1
    assert shard.metric("flotilla_loop_delay_seconds_count") > 0
    assert "flotilla_loop_max_delay_seconds" in shard.metrics()
