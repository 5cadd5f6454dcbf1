"""deploy/, applied by the manual's commands, with each container run from the image's files under its own account."""

import json
import os
import subprocess

import pytest
import yaml

from lab import ROOT, config_map, dig, free_port, wait_for
from lab.api import resource_path
from lab.installation import IN_CLUSTER
from lab.manual import script
from lab.site import IMAGE, REGISTRY, Pod

STOCK = ROOT / os.environ.get("ARGOCD_MANIFESTS", "tests/e2e/stock_argocd.yaml")
CONTROLLER, REPO_SERVER = "argocd-application-controller", "argocd-repo-server"
JOB_SPEC = {"generate": {"command": ["cat", "a.yaml"]}, "job": {"image": "plugin.example/remote:1"}}
JOB_POD = {"app.kubernetes.io/managed-by": "flotilla"}
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
    "chart/templates/a.yaml": config_map("from-helm"),
}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if not all((ROOT / "build" / name).exists() for name in ("flotilla", "flotilla-cmp-server", "libgojsonnet.so")):
        pytest.skip("needs `make all sidecar`")
    root = tmp_path_factory.mktemp("image")
    command = ["make", "-s", "-o", "binary", "-o", "jsonnet", "-o", "sidecar-files", "image-root", f"DESTDIR={root}"]
    subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, check=True)
    return root


class Fleet:
    """The Applications of one installation, which deploy into the namespace `shop`."""

    def __init__(self, site, namespace):
        self.site, self.namespace, self.repo = site, namespace, site.repo()
        wait_for("CRDs", lambda: site.get("applications", namespace) and site.get("appprojects", namespace))
        everything = {"group": "*", "kind": "*"}
        spec = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
        self.add("AppProject", "default", spec | {"clusterResourceWhitelist": [everything]})

    def add(self, kind, name, spec, **metadata):
        body = {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name} | metadata, "spec": spec}
        self.site.create(f"{kind.lower()}s", self.namespace, body)

    def app(self, name, **source):
        spec = {
            "project": "default",
            "source": {"repoURL": self.repo.url, "path": name} | source,
            "destination": {"server": IN_CLUSTER, "namespace": "shop"},
            "syncPolicy": {"automated": {"prune": True, "selfHeal": True}},
        }
        # Foreground deletion would wait for a garbage collector.
        self.add("Application", name, spec, finalizers=["resources-finalizer.argocd.argoproj.io/background"])

    def wait_synced(self, name):
        def synced():
            status = self.site.get("applications", self.namespace, name).get("status", {})
            assert dig(status, "operationState.phase") not in ("Failed", "Error"), status["operationState"]
            return dig(status, "sync.status") == "Synced" and dig(status, "operationState.phase") == "Succeeded"

        wait_for(f"{name} Synced", synced)

    def live_and_let_die(self, name, made):
        """Sync, heal, report and delete: between them they use every right that the controller has."""
        site = self.site
        self.wait_synced(name)
        site.api.delete(resource_path("configmaps", "shop", made))
        wait_for("healed", lambda: site.get("configmaps", "shop", made))
        wait_for("an Event", lambda: site.get("events", self.namespace)["items"])
        site.api.delete(resource_path("applications", self.namespace, name))
        wait_for("deleted", lambda: not site.get("applications", self.namespace, name))
        assert not site.get("configmaps", "shop", made)


def start_shard(pod, container, repo_server, address, *flags):
    assert container == "shadow" or pod.site.admits(pod, 8082, None, {}), "the API server must reach a shard"
    route = pod.route(address, repo_server)
    return pod.start(container, f"--repo-server={route}", "--redis=none", f"--shard-name={pod.dir.name}", *flags)


def start_standalone_shard(site, image, repo_server):
    pod = Pod(site, image, "deployments", "flotilla", "flotilla-controller")
    (address,) = (arg.split("=")[1] for arg in pod.container("controller")["args"] if arg.startswith("--repo-server="))
    return start_shard(pod, "controller", repo_server, address)


def assert_nothing_was_refused(site):
    """Stops the containers first, since a shard that leaves deletes its Lease."""
    for process in reversed(site.processes):
        if process.under_test and process.running():
            assert process.stop() == 0
    assert [line for p in site.processes for line in p.output().splitlines() if "forbidden" in line.lower()] == []


def assert_restricted(site, *pods):
    """Pod Security judges a Pod when it is made, and no controller here makes one."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    site.create("namespaces", "", {"metadata": {"name": "restricted", "labels": labels}})
    for pod in pods:
        site.create("pods", "restricted", {"metadata": {"name": pod.name}, "spec": pod.spec})


def rules(roles):
    return {json.dumps(rule, sort_keys=True) for role in roles for rule in role["rules"]}


def assert_runs_jobs(site, fleet, pod, container, namespace):
    (port,) = (int(arg.split(":")[1]) for arg in pod.container(container)["args"] if "--job-callback-address" in arg)
    assert site.admits(pod, port, namespace, JOB_POD)
    assert not site.admits(pod, port, "shop", JOB_POD)
    assert not site.admits(pod, 8081, namespace, JOB_POD)
    assert [c["name"] for c in pod.spec["containers"] if pod.has_token(c["name"])] == [container]
    sidecar = pod.start(container, f"--job-callback-address=127.0.0.1:{free_port()}")
    pod.wait_for_socket("remote")
    fleet.repo.commit({"remote/a.yaml": config_map("remote")})
    fleet.app("remote", plugin={"name": "remote"})
    (job,) = wait_for("a Job", lambda: site.get("jobs", namespace)["items"])
    assert dig(job, "spec.template.spec.initContainers.0.image") == IMAGE
    assert JOB_POD.items() <= dig(job, "spec.template.metadata.labels").items()
    assert wait_for("its Secret", lambda: site.get("secrets", namespace)["items"])
    assert site.get("leases", namespace)["items"]
    # No Pod will come. test_plugin_jobs.py follows runs to their end, under the same rules.
    shipped = [yaml.safe_load(path.read_text()) for path in (ROOT / "deploy/job-runner").glob("*role.yaml")]
    assert rules(site.get("roles", namespace)["items"]) == rules(shipped)
    sidecar.kill()


def test_the_base_syncs_with_two_shards(site, image):
    site.shell(script("docs/install.md", "apply -k my-flotilla"))
    site.create("namespaces", "", {"metadata": {"name": "shop"}})
    fleet = Fleet(site, "flotilla")
    # It has verbs that the controller lacks.
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "mighty"}}
    role["rules"] = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    fleet.repo.commit(CHART | {"chart/templates/role.yaml": json.dumps(role)})
    fleet.app("chart")

    repo_server = Pod(site, image, "deployments", "flotilla", "flotilla-repo-server")
    assert not repo_server.has_token("repo-server")
    assert not site.admits(repo_server, 8081, "flotilla", {"app.kubernetes.io/name": "other"})
    assert site.admits(repo_server, 8084, "monitoring", {})
    repo_server.start("repo-server")
    shards = [start_standalone_shard(site, image, repo_server) for _ in range(2)]
    wait_for("two shards at work", lambda: all(shard.metric("flotilla_shard_slots") for shard in shards))
    fleet.live_and_let_die("chart", "from-helm")
    assert_restricted(site, repo_server, Pod(site, image, "deployments", "flotilla", "flotilla-controller"))
    assert_nothing_was_refused(site)


def test_the_chart_syncs_and_runs_plugins_with_no_cluster_wide_right(site, image):
    install = script("docs/install.md", "helm upgrade")
    jobs = {"jobNamespace": "jobs", "plugins": {"remote": {"spec": JOB_SPEC | {"resources": {"parallelism": 1}}}}}
    (site.dir / "jobs.json").write_text(json.dumps(jobs | {"settings": {"installationID": "chart"}}))
    site.create("namespaces", "", {"metadata": {"name": "jobs"}})
    site.shell(f"{install.rstrip()} --values jobs.json")
    assert "flotilla" not in json.dumps(site.get("clusterrolebindings", ""))
    fleet = Fleet(site, "flotilla")
    fleet.repo.commit({"report/report.yaml": config_map("report")})

    pod = Pod(site, image, "deployments", "flotilla", "flotilla-repo-server")
    pod.start("repo-server")
    pod.start("plugin-report")
    pod.wait_for_socket("report")
    fleet.app("report", plugin={"name": "report"})
    start_standalone_shard(site, image, pod)
    fleet.wait_synced("report")
    assert "chart" in site.get("configmaps", "shop", "report")["metadata"]["annotations"].values()
    fleet.live_and_let_die("report", "report")
    fleet.add("AppProject", "unused", {}, finalizers=["resources-finalizer.argocd.argoproj.io"])
    site.shell("kubectl -n flotilla delete appproject unused --timeout 30s")
    assert_runs_jobs(site, fleet, pod, "plugin-remote", "jobs")
    assert_restricted(site, pod)
    assert_nothing_was_refused(site)


def objects(text):
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text) if item}


def test_the_chart_makes_what_the_base_does(workbench):
    base = objects(workbench.run("kustomize", "build", ROOT / "deploy/base").stdout)
    del base["Namespace", "flotilla"]
    for item in base.values():
        item["metadata"].pop("namespace", None)
    chart = workbench.run("helm", "template", "flotilla", ROOT / "deploy/chart", "--namespace=flotilla").stdout
    assert objects(chart) == base


def test_the_charts_other_values_reach_the_api_server(lab):
    pod = {
        "args": ["--loglevel=debug"],
        "env": [{"name": "A", "value": "b: c"}],
        "podAnnotations": {"a": "b"},
        "tolerations": [{"operator": "Exists"}],
    }
    values = {
        "image": {"tag": "1.10", "pullSecrets": ["pull"]},
        "rbac": {"extraRules": [{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]}]},
        "controller": pod,
        "repoServer": pod,
        "networkPolicy": {"apiServerBlocks": ["192.0.2.0/24"]},
        "webhook": {"enabled": True},
    }
    chart = lab.run("helm", "template", "f", ROOT / "deploy/chart", "-n", lab.ns, "-f", "-", stdin=json.dumps(values))
    made = lab.run("kubectl", "create", "--dry-run=server", "-o", "yaml", "-f", "-", stdin=chart.stdout).stdout
    for text in ("--loglevel=debug", "b: c", "a: b", "Exists", "flotilla:1.10", "name: pull"):
        assert made.count(text) == 2, text
    assert "impersonate" in made
    assert "192.0.2.0/24" in made
    for text in ("--webhook-address=:8085", "containerPort: 8085", "targetPort: webhook", "- port: 8085"):
        assert text in made


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"controler": {}}, "controler"),
        ({"plugins": {"p": {"spec": {}}}}, "plugins.p needs an image"),
        ({"plugins": {"p": {"spec": JOB_SPEC}}}, "needs jobNamespace"),
        ({"plugins": {"p": {"spec": JOB_SPEC}}, "jobNamespace": "default"}, "not the release's own"),
    ],
)
def test_the_chart_refuses_bad_values(workbench, values, complaint):
    done = workbench.run("helm", "template", ROOT / "deploy/chart", "-f", "-", stdin=json.dumps(values), check=False)
    assert done.returncode == 1
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("component", "swapped"),
    [
        ("sidecars", {"copyutil"}),
        ("repo-server", {REPO_SERVER}),
        ("controller", {CONTROLLER}),
        ("all", {"copyutil", REPO_SERVER, CONTROLLER}),
        ("shadow", {"shadow"}),
        ("plugin-jobs", {"flotilla-jobs"}),
    ],
)
def test_a_component_swaps_its_role_alone(workbench, component, swapped):
    overlay = {
        "resources": [str(STOCK)],
        "components": [os.path.relpath(ROOT / "deploy/components" / component, workbench.dir)],
        "images": [{"name": "flotilla", "newName": f"{REGISTRY}/flotilla"}],
    }
    (workbench.dir / "kustomization.yaml").write_text(json.dumps(overlay))
    built = workbench.run("kustomize", "build", "--load-restrictor=LoadRestrictionsNone", workbench.dir).stdout
    pods = [dig(item, "spec.template.spec", {}) for item in objects(built).values()]
    containers = [c for pod in pods for c in pod.get("initContainers", []) + pod.get("containers", [])]
    assert {container["name"] for container in containers if container["image"] == IMAGE} == swapped


def plugin_file(name, spec):
    return json.dumps({"kind": "ConfigManagementPlugin", "metadata": {"name": name}, "spec": spec})


def install_stock(site):
    """A namespaced Argo CD that deploys into `shop`, with one plugin sidecar."""
    stock = objects(STOCK.read_text())
    mounts = {
        "var-files": "/var/run/argocd",
        "plugins": "/home/argocd/cmp-server/plugins",
        "local": "/home/argocd/cmp-server/config",
        "local-tmp": "/tmp",
    }
    sidecar = {"name": "local", "image": "plugin.example/local:1", "command": ["/var/run/argocd/argocd-cmp-server"]}
    sidecar["volumeMounts"] = [{"name": name, "mountPath": path} for name, path in mounts.items()]
    spec = stock["Deployment", REPO_SERVER]["spec"]["template"]["spec"]
    spec["containers"].append(sidecar)
    spec["volumes"] += [{"name": "local", "configMap": {"name": "local"}}, {"name": "local-tmp", "emptyDir": {}}]
    (site.dir / "stock.yaml").write_text(yaml.safe_dump_all(stock.values()))
    site.env["ARGOCD_MANIFESTS"] = "stock.yaml"

    for name in ("argocd", "shop"):
        site.create("namespaces", "", {"metadata": {"name": name}})
    plugin = plugin_file("local", {"generate": {"command": ["cat", "a.yaml"]}})
    site.create("configmaps", "argocd", {"metadata": {"name": "local"}, "data": {"plugin.yaml": plugin}})
    site.create("secrets", "argocd", {"metadata": {"name": "argocd-redis"}, "stringData": {"auth": "unused"}})
    cluster = {"name": "in-cluster", "labels": {"argocd.argoproj.io/secret-type": "cluster"}}
    site.create("secrets", "argocd", {"metadata": cluster, "stringData": {"server": IN_CLUSTER, "namespaces": "shop"}})
    site.shell(f"""
        kubectl apply -k deploy/crds
        kubectl -n argocd apply --server-side -f stock.yaml
        kubectl -n shop create rolebinding argocd --clusterrole cluster-admin --serviceaccount argocd:{CONTROLLER}
    """)


def stock_state(site):
    return [
        site.get("statefulsets", "argocd", CONTROLLER)["spec"],
        site.get("deployments", "argocd", REPO_SERVER)["spec"],
        [policy["spec"] for policy in site.get("networkpolicies", "argocd")["items"]],
    ]


def test_components_swap_every_role_into_a_namespaced_argocd_and_out_again(site, image):
    install_stock(site)
    before = stock_state(site)
    (site.dir / "plugin.yaml").write_text(plugin_file("remote", JOB_SPEC | {"resources": {"parallelism": 1}}))
    site.shell(script("docs/migrating.md", "flotilla-job-plugin"))
    line = "  - ../deploy/components/all\n"
    components = "".join(line.replace("all", name) for name in ("all", "shadow", "plugin-jobs"))
    site.shell(script("docs/migrating.md", "mkdir my-argocd").replace(line, components))

    fleet = Fleet(site, "argocd")
    fleet.repo.commit({"local/a.yaml": config_map("local")})
    repo_server = Pod(site, image, "deployments", "argocd", REPO_SERVER)
    repo_server.start(REPO_SERVER)
    repo_server.start("local")
    repo_server.wait_for_socket("local")
    fleet.app("local", plugin={"name": "local"})
    controller = Pod(site, image, "statefulsets", "argocd", CONTROLLER)
    start_shard(controller, CONTROLLER, repo_server, f"{REPO_SERVER}:8081")
    fleet.wait_synced("local")

    shadow = Pod(site, image, "deployments", "argocd", "flotilla-shadow")
    assert shadow.container("shadow")["env"] == controller.container(CONTROLLER)["env"]
    process = start_shard(shadow, "shadow", repo_server, f"{REPO_SERVER}:8081")
    process.wait_until(lambda: process.metric("argocd_app_reconcile_count"))
    fleet.live_and_let_die("local", "local")
    assert_runs_jobs(site, fleet, repo_server, "flotilla-jobs", "flotilla-jobs")
    assert_restricted(site, shadow)
    assert_nothing_was_refused(site)

    site.shell(script("docs/migrating.md", "sed -i") + script("docs/migrating.md", "networkpolicy flotilla-shadow"))
    assert stock_state(site) == before

    # The same swaps without Kustomize. No controller here keeps the history that `rollout undo` needs.
    swaps = script("docs/migrating.md", "set image deployment") + script("docs/migrating.md", "set image statefulset")
    site.shell("".join(line for line in swaps.splitlines(keepends=True) if "rollout undo" not in line))
    site.shell(script("docs/fix-plugin-ooms.md", "patch deployment"), {"SIDECAR": "local"})
    assert Pod(site, image, "statefulsets", "argocd", CONTROLLER).container(CONTROLLER)["image"] == IMAGE
    repo_server = Pod(site, image, "deployments", "argocd", REPO_SERVER)
    assert repo_server.container(REPO_SERVER)["image"] == IMAGE
    repo_server.start("local")
    repo_server.wait_for_socket("local")
