"""What counts as drift, and users' Lua and jq, through `flotilla up`."""

import json

import pytest

from lab import config_map, deployment, dig, manifest

TRACKING_ID = "argocd.argoproj.io/tracking-id"
COMPARE_OPTIONS = "argocd.argoproj.io/compare-options"
STRATEGIC = "application/strategic-merge-patch+json"

CARELESS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null, labels: {}}
spec:
  replicas: 1
  strategy: {type: RollingUpdate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: null, creationTimestamp: null}
    spec:
      hostNetwork: false
      automountServiceAccountToken: false
      tolerations: []
      containers:
        - name: main
          image: registry.example/web:1
          imagePullPolicy: ""
          env: [{name: EMPTY, value: ""}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          ports: [{containerPort: 53, protocol: TCP}, {containerPort: 53, protocol: UDP}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 2000m, memory: 1.5Gi}}
      volumes: [{name: info, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: "registry.example/db:1"}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: "", ports: [{port: 80, nodePort: null}], selector: {app: web}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nothing}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nothing}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nothing}
subjects: [{kind: Group, name: readers}, {kind: ServiceAccount, name: default, apiGroup: ""}]
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: swordfish}
data:
  wrapped: |
    YWJj
    ZGVm
"""


def compared(lab, name):
    """The sync status after a comparison that starts now. The refresh annotation goes when that is done."""
    lab.refresh(name)

    def finished():
        app = lab.get("applications", name)
        return "argocd.argoproj.io/refresh" not in dig(app, "metadata.annotations", {}) and app

    return dig(lab.wait(f"{name} refreshed", finished), "status.sync.status")


def sync(lab, name, **fields):
    lab.sync(name, **fields)

    def outcome():
        app = lab.get("applications", name)
        return "operation" not in app and dig(app, "status.operationState")

    state = lab.wait(f"{name} to finish its sync", outcome)
    assert state["phase"] == "Succeeded", state


def wait_status(lab, name, status):
    lab.wait(f"{name} {status}", lambda: lab.status(name, "sync.status") == status)


def edit(lab, resource, name, patch, manager="editor"):
    lab.api.call("PATCH", f"{lab.path(resource, name)}?fieldManager={manager}", patch, STRATEGIC)


def pod_patch(**spec):
    return {"spec": {"template": {"spec": spec}}}


def dry_runs(lab):
    return [event.uri for event in lab.requests() if "dryRun=" in event.uri]


def test_defaults_are_no_drift_but_edits_that_look_like_them_are(lab):
    repo = lab.repo()
    repo.commit({"app/all.yaml": CARELESS})
    lab.app("a", repo, "app", automated=False)
    lab.up()
    sync(lab, "a")
    lab.wait_settled("a")
    asked = dry_runs(lab)
    assert compared(lab, "a") == "Synced"
    assert dry_runs(lab) == asked

    for resource, patch in [
        ("deployments", pod_patch(automountServiceAccountToken=None)),
        ("deployments", {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}}),
        ("networkpolicies", {"spec": {"ingress": [{"ports": [{"port": 80, "protocol": "UDP"}]}]}}),
        ("secrets", {"stringData": {"password": "other"}}),
    ]:
        edit(lab, resource, "web", patch)
        wait_status(lab, "a", "OutOfSync")
        sync(lab, "a")
        wait_status(lab, "a", "Synced")


def test_every_form_of_ignore_rule_hides_only_its_field(lab):
    deployments = {"group": "apps", "kind": "Deployment"}
    rules = {
        "pointer": {"jsonPointers": ["/spec/template/spec/containers/0/image"]},
        "path": {"jqPathExpressions": [".spec.template.spec.containers[].image"]},
        "program": {"jqPathExpressions": ['.spec.template.spec.containers[] | select(.name | test("^ma")) | .image']},
        "manager": {"managedFieldsManagers": ["editor"]},
        "none": {"name": "another", "jsonPointers": ["/spec"]},
    }
    repo = lab.repo()
    repo.commit({f"{name}/d.yaml": deployment(name, replicas=0) for name in rules})
    for name, rule in rules.items():
        lab.app(name, repo, name, automated=False, ignoreDifferences=[deployments | rule])
    lab.up()
    for name in rules:
        sync(lab, name)
        edit(lab, "deployments", name, pod_patch(containers=[{"name": "main", "image": "edited:1"}]))
    wait_status(lab, "none", "OutOfSync")
    hidden = [name for name in rules if name != "none"]
    assert [compared(lab, name) for name in hidden] == ["Synced"] * len(hidden)

    repo.commit({f"{name}/d.yaml": deployment(name, replicas=1) for name in rules})
    for name in hidden:
        assert compared(lab, name) == "OutOfSync"
        sync(lab, name, syncOptions=["RespectIgnoreDifferences=true"])
        spec = lab.get("deployments", name)["spec"]
        assert (spec["replicas"], spec["template"]["spec"]["containers"][0]["image"]) == (1, "edited:1")
        wait_status(lab, name, "Synced")


def test_settings_ignore_an_autoscaler_and_aggregated_rules(lab):
    role = manifest(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        lab.unique("gathered"),
        aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"gather": lab.ns}}]},
        rules=[],
    )
    repo = lab.repo()
    repo.commit({"role/r.yaml": role, "scaled/d.yaml": deployment("scaled", replicas=2)})
    lab.up()
    for name in ("role", "scaled"):
        lab.app(name, repo, name, automated=False)
        sync(lab, name)
    gathered = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    lab.create(
        "clusterroles", {"metadata": {"name": lab.unique("part"), "labels": {"gather": lab.ns}}, "rules": gathered}
    )
    lab.patch("clusterroles", lab.unique("gathered"), {"rules": gathered})
    lab.api.merge(lab.path("deployments", "scaled") + "/scale?fieldManager=autoscaler", {"spec": {"replicas": 1}})
    wait_status(lab, "role", "OutOfSync")
    wait_status(lab, "scaled", "OutOfSync")

    lab.settings(
        {
            "resource.compareoptions": "ignoreAggregatedRoles: true",
            "resource.customizations.ignoreDifferences.all": "managedFieldsManagers: [autoscaler]",
        }
    )
    wait_status(lab, "role", "Synced")
    wait_status(lab, "scaled", "Synced")


@pytest.mark.parametrize("compare_options", ["", "ServerSideDiff=true"])
def test_server_side_comparison_sees_a_removed_field(lab, compare_options):
    repo = lab.repo()
    repo.commit({"app/all.yaml": CARELESS, "app/c.yaml": config_map("c", kept=1, dropped=2)})
    metadata = {"annotations": {COMPARE_OPTIONS: compare_options}}
    lab.app("a", repo, "app", automated=False, options=["ServerSideApply=true"], metadata=metadata)
    lab.up()
    sync(lab, "a", syncOptions=["ServerSideApply=true"])
    lab.wait_settled("a")
    edit(lab, "configmaps", "c", {"data": {"foreign": "3"}})
    assert compared(lab, "a") == "Synced"

    repo.commit({"app/c.yaml": config_map("c", kept=1)})
    assert compared(lab, "a") == "OutOfSync"
    sync(lab, "a", syncOptions=["ServerSideApply=true"])
    wait_status(lab, "a", "Synced")
    assert lab.get("configmaps", "c")["data"] == {"kept": "1", "foreign": "3"}


def test_tracking_methods_mark_find_and_migrate(lab):
    label = f"lab.test/{lab.ns}"
    lab.settings({"application.resourceTrackingMethod": "label", "application.instanceLabelKey": label})
    repo = lab.repo()
    repo.commit({"app/kept.yaml": config_map("kept"), "app/pruned.yaml": config_map("pruned")})
    lab.app("a", repo, "app", automated=False)
    lab.up()
    sync(lab, "a")
    metadata = lab.get("configmaps", "kept")["metadata"]
    assert metadata["labels"] == {label: "a"}
    assert TRACKING_ID not in metadata["annotations"]
    repo.commit({"app/pruned.yaml": None})
    assert compared(lab, "a") == "OutOfSync"
    sync(lab, "a", prune=True)
    lab.wait("the prune", lambda: lab.get("configmaps", "pruned") is None)

    def marks_after_sync():
        sync(lab, "a")
        metadata = lab.get("configmaps", "kept")["metadata"]
        return metadata.get("labels"), metadata["annotations"].get(TRACKING_ID)

    tracking_id = f"a:/ConfigMap:{lab.dest}/kept"
    for method, marks in [("annotation+label", ({label: "a"}, tracking_id)), ("annotation", (None, tracking_id))]:
        lab.settings({"application.resourceTrackingMethod": method})
        lab.wait(f"the marks of {method}", lambda marks=marks: marks_after_sync() == marks)
        wait_status(lab, "a", "Synced")


def test_runaway_lua_and_jq_fail_their_application_alone(lab):
    script = """
        while obj.data.mood == "loop" do end
        local text = "x"
        while obj.data.mood == "greed" do text = text .. text end
        return {status = obj.data.mood == "sad" and "Degraded" or "Healthy"}
    """
    lab.settings({"resource.customizations.health.ConfigMap": script})
    programs = {
        "jq-loop": ("def f: f; f", "ran for more than"),
        "jq-greed": ('"x" | until(false; . + .)', "MiB of memory"),
        "jq-typo": (".data | selekt(.a)", "selekt/1 is not defined"),
        "calm": ('.data | select(.mood == "x")', None),
    }
    moods = {"loop": "ran for more than", "greed": "MiB of memory", "sad": None}
    repo = lab.repo()
    repo.commit({f"{name}/c.yaml": config_map(name, mood=name) for name in programs | moods})
    for name, (program, _) in programs.items():
        lab.app(name, repo, name, ignoreDifferences=[{"kind": "ConfigMap", "jqPathExpressions": [program]}])
    for name in moods:
        lab.app(name, repo, name)
    lab.up()

    for name, cause in ({name: cause for name, (_, cause) in programs.items()} | moods).items():
        if cause:
            lab.wait(f"{name} to fail", lambda n=name, c=cause: c in lab.conditions(n).get("ComparisonError", ""))
    lab.wait("loop Unknown", lambda: lab.status("loop", "health.status") == "Unknown")
    lab.wait("sad Degraded", lambda: lab.status("sad", "health.status") == "Degraded")
    lab.wait_settled("calm")
    assert lab.conditions("calm") == lab.conditions("sad") == {}


def write_scripts(root, expected):
    folder = root / "ConfigMap"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "health.lua").write_text('return {status = "Suspended", message = obj.metadata.name:upper()}')
    (folder / "input.yaml").write_text(config_map("a"))
    case = {"inputPath": "input.yaml", "healthStatus": {"status": "Suspended", "message": expected}}
    (folder / "health_test.yaml").write_text(json.dumps({"tests": [case]}))
    return root


def test_scripts_directory_is_used(lab):
    repo = lab.repo()
    repo.commit({"app/c.yaml": config_map("a")})
    lab.app("a", repo, "app")
    lab.up("--health-scripts", write_scripts(lab.dir / "scripts", "A"))
    lab.wait("a Suspended", lambda: lab.status("a", "health.status") == "Suspended")


def test_health_test_command_reports_each_outcome(workbench):
    scripts = workbench.dir / "scripts"
    assert "1 passed, 0 failed" in workbench.flotilla("health", "test", write_scripts(scripts, "A")).stdout
    wrong = workbench.flotilla("health", "test", write_scripts(scripts, "B"), check=False)
    assert wrong.returncode == 1
    assert "expected Suspended: B\n  got      Suspended: A" in wrong.stdout
    (scripts / "ConfigMap/health_test.yaml").unlink()
    empty = workbench.flotilla("health", "test", scripts, check=False)
    assert (empty.returncode, "health_test.yaml" in empty.stderr) == (1, True)
