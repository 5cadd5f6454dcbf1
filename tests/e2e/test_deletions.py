"""The deletion policy at its default settings: docs/deleting.md. Each test runs several cases on one controller."""

import json
import re
import shlex
import time

import pytest

from lab import ARGOCD, FLOTILLA, config_map, dig, in_parallel, job, manifest
from lab.installation import IN_CLUSTER

CASCADE = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}
NO_HEALING = {"automated": {"prune": True}}
GOOD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: precious\ndata:\n  a: b\n"


class Case:
    """An Application with a repository and a namespace of its own, after its first sync."""

    def __init__(self, lab, name, files, **app):
        self.lab, self.name, self.repo, self.ns = lab, name, lab.repo(name), lab.namespace(name)
        revision = self.repo.commit(files)
        lab.app(name, self.repo, "app", self.ns, **app)
        lab.wait_settled(name, revision)

    def push(self, files):
        """Until the commit has been compared, and what it started has ended."""
        self.revision = self.repo.commit(files)
        self.lab.refresh(self.name)
        self.lab.wait(f"{self.name} at rest", self.is_at_rest)
        return self.revision

    def is_at_rest(self):
        app = self.lab.apps[self.name]
        shown = dig(app, "status.sync.revision") or dig(app, "status.sync.revisions", [None])[0]
        return shown == self.revision and "operation" not in app

    def names(self):
        return sorted(set(self.lab.api.names(self.lab.path("configmaps", "", self.ns))) - {"kube-root-ca.crt"})

    def wait_names(self, names):
        wanted = sorted(names)
        self.lab.wait(f"{self.name} to have {wanted}", lambda: self.names() == wanted)

    def held(self, text="", condition="SyncError"):
        def message():
            found = self.lab.conditions(self.name).get(condition, "")
            return found if "held for a confirmation" in found and text in found else None

        return self.lab.wait(f"{self.name} to hold deletions: {text}", message)


def confirm(lab, message):
    program, *arguments = shlex.split(re.search(r"`(kubectl .*?)`", message)[1])
    lab.run(program, *arguments)


def numbered(prefix, numbers):
    return {f"app/{prefix}{n}.yaml": config_map(f"{prefix}{n}") for n in numbers}


def deletes(lab):
    return [event.name for event in lab.writes() if event.verb == "delete" and event.resource == "configmaps"]


def child(lab, repo, name, path=None):
    spec = {
        "project": "default",
        "source": {"repoURL": repo.url, "path": path or name, "targetRevision": "main"},
        "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
        "syncPolicy": NO_HEALING,
    }
    return manifest("argoproj.io/v1alpha1", "Application", name, metadata=CASCADE, spec=spec)


@pytest.mark.parametrize("repo_server", [FLOTILLA, ARGOCD])
def test_a_damaged_file_is_named_and_its_objects_stay(lab, repo_server):
    slips = {
        "capital": ({"app/p.yaml": GOOD.replace("kind:", "Kind:")}, "app/p.yaml no longer gives ConfigMap precious"),
        "colon": ({"app/p.yaml": GOOD.replace("metadata:", "metadata")}, "app/p.yaml no longer gives"),
        "cut": ({"app/p.yaml": GOOD[:17]}, "cut off"),
        "upper": ({"app/p.yaml": None, "app/p.YAML": GOOD}, "app/p.YAML no longer gives"),
        "version": ({"app/p.yaml": GOOD.replace("apiVersion", "apiversion")}, "apiVersion"),
    }
    if repo_server == ARGOCD:
        slips = {name: slips[name] for name in ("capital", "upper")}
    lab.repo_server(repo_server)
    lab.controller(FLOTILLA)

    def play(name):
        files, cause = slips[name]
        bystanders = {"app/values.yaml": "Kind: none\n", "app/notes.YAML": config_map("never")}
        case = Case(lab, name, {"app/p.yaml": GOOD, "app/other.yaml": config_map("other")} | bystanders)
        case.push(files)
        assert cause in lab.conditions(name)["ComparisonError"]
        lab.patch("applications", name, {"operation": {"sync": {}, "initiatedBy": {"username": "person"}}})
        lab.wait("a refused sync", lambda: lab.status(name, "operationState.phase") == "Error")
        assert case.names() == ["other", "precious"]
        case.push({path: None for path, text in files.items() if text})
        case.wait_names(["other"])

    in_parallel(play, slips)


def test_a_mass_deletion_is_held_and_holds_up_nothing_else(lab):
    shard = lab.up("--lease-duration", "2s")
    case = Case(lab, "mass", numbered("m", range(16)))
    case.push(dict.fromkeys(numbered("m", range(12))) | {"app/m15.yaml": config_map("m15", v=2)})
    first = case.held("of 12 objects")
    assert lab.get("configmaps", "m15", case.ns)["data"] == {"v": "2"}
    assert json.loads(lab.flotilla("explain", "mass", "-o", "json").stdout)["waitingFor"] == "person"

    lab.patch("configmaps", "m15", {"data": {"v": "edited"}}, case.ns)
    lab.wait("a self-heal", lambda: lab.get("configmaps", "m15", case.ns)["data"] == {"v": "2"})
    case.push({"app/m14.yaml": config_map("renamed")})
    lab.wait("the rename", lambda: deletes(lab) == ["m14"])
    case.push({"app/m12.yaml": None})
    second = case.held("of 13 objects")
    shard.stop()
    lab.up("--lease-duration", "2s")
    confirm(lab, first)
    case.wait_names(["m12", "m13", "m15", "renamed"])
    case.held("of 1 object ")
    confirm(lab, second)
    lab.wait_settled("mass")
    assert case.names() == ["m13", "m15", "renamed"] and not lab.conditions("mass")
    lab.wait("the record to go", lambda: not [n for n in lab.api.names(lab.path("leases")) if "flotilla-app-" in n])


def test_everyday_prunes_need_no_person_and_a_revert_ends_a_hold(lab):
    lab.up("--sync-wave-delay", 0)
    old = numbered("m", range(14))

    def renamed():
        case = Case(lab, "renamed", old, options=["PruneLast=true"])
        case.push(dict.fromkeys(old) | numbered("n", range(9)))
        case.wait_names(f"n{n}" for n in range(9))

    def reverted():
        case = Case(lab, "reverted", old, syncPolicy=NO_HEALING)
        case.push(dict.fromkeys(numbered("m", range(12))))
        case.held()
        lab.wait_settled("reverted", case.push(old))
        assert len(case.names()) == len(old) and not lab.conditions("reverted")

    def confirmed_without_healing():
        case = Case(lab, "confirmed", old, syncPolicy=NO_HEALING)
        case.push(dict.fromkeys(numbered("m", range(12))))
        lab.patch("configmaps", "m13", {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": None}}}, case.ns)
        confirm(lab, case.held())
        case.wait_names(["m12", "m13"])
        assert "argocd.argoproj.io/tracking-id" not in lab.get("configmaps", "m13", case.ns)["metadata"]["annotations"]

    def kept():
        keep = config_map("ledger", {"helm.sh/resource-policy": "keep"})
        case = Case(lab, "kept", old | {"app/ledger.yaml": keep})
        case.push({"app/ledger.yaml": None, "app/m0.yaml": None})
        case.wait_names(["ledger", *(f"m{n}" for n in range(1, 14))])

    in_parallel(lambda play: play(), [renamed, reverted, confirmed_without_healing, kept])


def test_max_prune_off_lets_a_mass_deletion_through(lab):
    lab.up("--max-prune", "off")
    case = Case(lab, "mass", numbered("m", range(12)))
    case.push(dict.fromkeys(numbered("m", range(11))))
    case.wait_names(["m11"])


def test_a_source_that_falls_silent_prunes_nothing(lab):
    plugin = lab.plugin_dir("cat", {"generate": {"command": ["sh", "-c", "cat made.txt | cat"]}})
    lab.up("--plugin-dir", plugin)
    made = {"app/made.txt": config_map("made"), "app/README": ""}

    def alone():
        case = Case(lab, "alone", made, source={"plugin": {"name": "cat"}})
        case.push({"app/made.txt": None})
        message = case.held("source 1 (app) renders no objects")
        lab.sync("alone", prune=True)
        lab.wait("the sync", lambda: "PruneSkipped" in json.dumps(lab.status("alone", "operationState")))
        assert case.names() == ["made"]
        confirm(lab, message)
        case.wait_names([])

    def among_others():
        case = Case(lab, "several", {"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
        case.repo.commit({"more/c.yaml": config_map("c"), "more/README": "", "values/values.yaml": "a: b\n"})
        sources = [{"repoURL": case.repo.url, "path": path} for path in ("app", "more", "values")]
        lab.patch("applications", "several", {"spec": {"source": None, "sources": sources}})
        case.wait_names("abc")
        case.push({"app/b.yaml": None})
        case.wait_names("ac")
        case.push({"more/c.yaml": None, "app/d.yaml": config_map("d")})
        case.held("source 2 (more)")
        assert case.names() == ["a", "c", "d"]

    in_parallel(lambda play: play(), [alone, among_others])


def test_prunes_wait_for_a_sibling_that_the_same_commit_broke(lab):
    broken = "kind: ConfigMap\napiVersion: v1\nmetadata: [\n"
    shard = lab.up("--lease-duration", "2s")
    files = {f"app/{name}.yaml": config_map(name) for name in ("a", "moved", "dropped", "first")}
    case = Case(lab, "giver", files | {"taker/b.yaml": config_map("b"), "bystander/x.yaml": broken})
    for name in ("taker", "bystander"):
        lab.app(name, case.repo, name, case.ns)
    lab.wait("both compared", lambda: lab.settled("taker") and lab.conditions("bystander"))
    case.push({"app/first.yaml": None})
    lab.wait("a prune that the bystander does not hold", lambda: deletes(lab) == ["first"])

    move = {"app/moved.yaml": None, "app/dropped.yaml": None, "taker/moved.yaml": config_map("moved")}
    case.push(move | {"taker/b.yaml": broken, "app/a.yaml": config_map("a", v=2)})
    case.held("taker may have taken objects over")
    assert lab.get("configmaps", "a", case.ns)["data"] == {"v": "2"}
    shard.stop()
    lab.up("--lease-duration", "2s")
    case.push({"README": "later"})
    case.held("taker may have taken objects over")
    revision = case.push({"taker/b.yaml": config_map("b")})
    for name in ("giver", "taker"):
        lab.wait_settled(name, revision)
    assert deletes(lab) == ["first", "dropped"]


def test_prunes_wait_for_a_sibling_whose_status_cannot_be_stored(lab):
    shard = lab.up()
    files = {"app/a.yaml": config_map("a"), "app/moved.yaml": config_map("moved"), "taker/b.yaml": config_map("b")}
    case = Case(lab, "giver", files)
    lab.app("taker", case.repo, "taker", case.ns)
    lab.wait_settled("taker")

    name, admission = lab.unique("frozen"), "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    rule = {"apiGroups": ["argoproj.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["applications"]}
    refusal = {"expression": f"request.namespace != '{lab.ns}' || request.name != 'taker'", "message": "frozen"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}
    lab.api.create(f"{admission}ies", {"metadata": {"name": name}, "spec": policy})
    binding = {"policyName": name, "validationActions": ["Deny"]}
    lab.api.create(f"{admission}ybindings", {"metadata": {"name": name}, "spec": binding})
    try:
        probe = ["kubectl", "label", "application", "taker", "a=b", "--dry-run=server"]
        lab.wait("the policy", lambda: "frozen" in lab.run(*probe, check=False).stderr)
        revision = case.repo.commit({"app/moved.yaml": None, "taker/moved.yaml": config_map("moved")})
        lab.refresh("giver")
        lab.wait("several tries", lambda: shard.output().count("will try again") >= 5)
    finally:
        lab.api.delete(f"{admission}ybindings/{name}")
        lab.api.delete(f"{admission}ies/{name}")
    for app in ("giver", "taker"):
        lab.wait_settled(app, revision)
    assert deletes(lab) == []


def test_a_child_counts_with_its_objects_and_may_be_renamed(lab):
    repo = lab.repo()
    objects = {f"old/m{n}.yaml": config_map(f"m{n}") for n in range(11)}
    repo.commit(objects | {"root/old.yaml": child(lab, repo, "old"), "root/note.yaml": config_map("note")})
    lab.app("root", repo, "root", lab.ns)
    lab.up()
    lab.wait_settled("old")
    moved = {path.replace("old/", "new/"): text for path, text in objects.items()}
    repo.commit(dict.fromkeys([*objects, "root/old.yaml"]) | moved | {"root/new.yaml": child(lab, repo, "new")})
    lab.refresh("root")
    lab.wait("the rename", lambda: lab.settled("new") and "old" not in lab.apps)
    assert deletes(lab) == []

    repo.commit({"root/new.yaml": None})
    lab.refresh("root")
    assert "Application/new" in lab.wait("the hold", lambda: lab.conditions("root").get("SyncError"))
    assert "deletionTimestamp" not in lab.apps["new"]["metadata"]


def test_a_cascade_leaves_what_others_want_and_what_its_hooks_need(lab):
    repo, ns, shared = lab.repo(), lab.unique("own"), lab.unique("shared")
    hook = json.loads(job("sweep", {"argocd.argoproj.io/hook": "PostDelete"}, fate="wait"))
    hook["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "needed"}}]
    files = {f"hooked/{name}.yaml": config_map(name) for name in ("needed", "plain")}
    files |= {"hooked/ns.yaml": manifest("v1", "Namespace", ns), "hooked/hook.yaml": json.dumps(hook)}
    files |= {"host/ns.yaml": manifest("v1", "Namespace", shared), "host/a.yaml": config_map("a")}
    repo.commit(files | {"host/both.yaml": config_map("both"), "guest/both.yaml": config_map("both")})
    lab.app("hooked", repo, "hooked", ns, metadata=CASCADE)
    lab.app("host", repo, "host", shared, metadata=CASCADE)
    lab.up()
    for name in ("hooked", "host"):
        lab.wait_settled(name)
    lab.app("guest", repo, "guest", shared, automated=False)
    lab.wait("the guest compared", lambda: lab.status("guest", "resources"))
    for name in ("hooked", "host"):
        lab.delete("applications", name)

    (pod,) = lab.wait("the hook", lambda: lab.items("pods", ns))
    lab.wait("the host to go", lambda: "host" not in lab.apps)
    assert sorted(deletes(lab)) == ["a", "plain"]
    assert "deletionTimestamp" not in lab.get("namespaces", shared)["metadata"]
    lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}}, ns)
    lab.wait("the rest to go", lambda: "hooked" not in lab.apps and not lab.get("namespaces", ns))


def test_writes_do_not_wait_for_a_slow_sibling_and_a_collision_is_tried_again(lab):
    gate = lab.dir / "gate"
    script = f"while [ -e {gate} ]; do sleep 0.1; done; cat made.txt"
    lab.up("--plugin-dir", lab.plugin_dir("gated", {"generate": {"command": ["sh", "-c", script]}}))

    def service(name, **port):
        return manifest("v1", "Service", name, spec={"type": "NodePort", "ports": [{"port": 80} | port]})

    files = {"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b"), "app/s.yaml": service("old")}
    case = Case(lab, "giver", files | {"slow/made.txt": config_map("slow")}, syncPolicy=NO_HEALING)
    lab.app("slow", case.repo, "slow", case.ns, source={"plugin": {"name": "gated"}})
    lab.wait_settled("slow")
    gate.touch()
    case.push({"app/b.yaml": None})
    lab.wait("a prune that only our own directory is about", lambda: deletes(lab) == ["b"])

    port = lab.get("services", "old", case.ns)["spec"]["ports"][0]["nodePort"]
    changes = {"app/s.yaml": service("new", nodePort=port), "app/a.yaml": config_map("a", v=2)}
    revision = case.repo.commit(changes | {"slow/made.txt": config_map("slow", v=2)})
    lab.refresh("giver")
    lab.wait("the wait", lambda: "slow may want it" in lab.status("giver", "operationState.message", ""))
    assert lab.get("configmaps", "a", case.ns)["data"] == {"v": "2"} and lab.get("services", "old", case.ns)
    gate.unlink()
    lab.wait_settled("giver", revision)
    assert lab.api.names(lab.path("services", "", case.ns)) == ["new"]


def test_a_missing_plugin_does_not_change_the_type_of_a_source(lab):
    script = "cat plain.yaml; echo ---; cat subst.txt"
    spec = {"discover": {"fileName": "subst.txt"}, "generate": {"command": ["sh", "-c", script]}}
    shard = lab.up("--plugin-dir", lab.plugin_dir("subst", spec), "--lease-duration", "2s")
    case = Case(lab, "typed", {"app/subst.txt": config_map("made"), "app/plain.yaml": config_map("plain")})
    shard.stop()
    shard = lab.up("--lease-duration", "2s", name="bare")
    case.repo.commit({"app/plain.yaml": config_map("plain", v=2)})
    lab.refresh("typed", "hard")
    assert "no plugin takes it" in lab.wait("the error", lambda: lab.conditions("typed").get("ComparisonError"))
    shard.stop()
    lab.up("--plugin-dir", lab.plugin_dir("subst", spec), "--lease-duration", "2s", name="bare")
    lab.wait_settled("typed")
    assert deletes(lab) == []
    case.push({"app/subst.txt": None})
    case.wait_names(["plain"])
    assert lab.status("typed", "sourceType") == "Directory"


def test_without_self_heal_only_new_manifests_undo_an_edit(lab):
    shard = lab.up("--lease-duration", "2s")
    case = Case(lab, "dial", {"app/dial.yaml": config_map("dial", level="git")}, syncPolicy=NO_HEALING)
    shard.stop()
    lab.patch("configmaps", "dial", {"data": {"level": "by-hand"}}, case.ns)
    since = time.time()
    lab.up("--lease-duration", "2s")
    for number in range(2):
        case.push({"elsewhere.txt": str(number)})
    assert lab.status("dial", "sync.status") == "OutOfSync"
    assert [event for event in lab.writes(since) if event.resource == "configmaps"] == []
    lab.wait_settled("dial", case.push({"app/more.yaml": config_map("more")}))
    assert lab.get("configmaps", "dial", case.ns)["data"] == {"level": "git"}
