"""`flotilla plan` in a checkout, with no cluster: docs/plan.md."""

import json
import re
import shutil

import pytest

from lab import ROOT, config_map, job, manifest, tool
from lab.manifests import deployment
from lab.plans import CASCADE, Checkout, actions, application, chart, warnings

SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  password: {}\n"


@pytest.fixture
def checkout(workbench):
    return Checkout(workbench)


def plain(*names, **fields):
    """For each name, an Application and a directory with a ConfigMap."""
    return {f"argocd/{n}.yaml": application(n, **fields) for n in names} | {
        f"{n}/config.yaml": config_map(n, v=1) for n in names
    }


def test_uncommitted_files_count_and_nothing_is_written(checkout):
    checkout.merge(plain("a", "b", "c") | {".gitignore": "ignored.yaml\n", "c/old.yaml": config_map("old")})
    assert checkout.plan("--exit-code") == {"applications": [], "notCovered": []}
    checkout.repo.commit({"a/config.yaml": config_map("a", v=2)})
    checkout.write({"b/new.yaml": config_map("new"), "b/ignored.yaml": config_map("no"), "c/old.yaml": None})
    before = checkout.files()
    plan = checkout.plan("--exit-code", status=1, cwd="a")
    assert actions(plan) == {"a": {"update a"}, "b": {"create new"}, "c": {"prune old"}}
    assert checkout.files() == before
    assert '-  v: "1"\n+  v: "2"\n' in plan["applications"][0]["resources"][0].pop("diff")
    resource = {"group": "", "kind": "ConfigMap", "namespace": "dest", "name": "a", "action": "update"}
    assert plan["applications"][0] == {"name": "argocd/a", "action": "update", "error": None, "resources": [resource]}
    assert actions(checkout.plan("--head", "HEAD")) == {"a": {"update a"}}
    assert "no commit" in checkout.run("--base", "nowhere", status=1).stderr


def test_which_sources_are_the_checkout(checkout):
    sources = {
        "scp": {"repoURL": "git@git.example.invalid:Org/fleet"},
        "ssh": {"repoURL": "ssh://git@git.example.invalid:2222/org/fleet.git/", "targetRevision": "refs/heads/main"},
        "given": {"repoURL": "https://mirror.invalid/fleet", "targetRevision": "HEAD"},
        "branch": {"targetRevision": "production"},
        "other": {"repoURL": "https://git.example.invalid/org/fleet-2"},
    }
    checkout.merge(plain(*sources) | {f"argocd/{n}.yaml": application(n, source=s) for n, s in sources.items()})
    checkout.write({f"{n}/config.yaml": config_map(n, v=2) for n in sources})
    plan = checkout.plan("--repo-url", "https://mirror.invalid/fleet.git")
    assert (set(actions(plan)), plan["notCovered"]) == ({"scp", "ssh", "given"}, [])
    assert set(actions(checkout.plan("--branch", "production"))) == {"branch"}
    assert "none of the 5" in checkout.plan("--branch", "unused")["notCovered"][0]["reason"]


def test_only_changed_inputs_are_rendered_and_equal_diffs_are_shown_once(checkout, workbench):
    files = {"base/kustomization.yaml": "resources: [web.yaml]\n", "base/web.yaml": deployment("web")}
    for n in "abc":
        files[f"argocd/{n}.yaml"] = application(n)
        files[f"{n}/kustomization.yaml"] = f"resources: [../base]\nnamePrefix: {n}-\n"
    checkout.merge(files)
    runs, wrapper = workbench.dir / "runs", workbench.dir / "counting" / "kustomize"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = build ] && echo >> {runs}\nexec {tool("kustomize")} "$@"\n')
    wrapper.chmod(0o755)
    env = {"PATH": f"{wrapper.parent}:{workbench.env['PATH']}"}
    checkout.write({"a/kustomization.yaml": files["a/kustomization.yaml"] + "# no effect\n"})
    assert checkout.run(env=env).stdout == "No changes.\n"
    assert runs.read_text().count("\n") == 2
    checkout.write({"base/web.yaml": deployment("web", image="new:2")})
    text = checkout.run(env=env).stdout
    assert runs.read_text().count("\n") == 2 + 5
    assert text.count("image: new:2") == 1
    assert "and dest/c-web in argocd/c" in text
    assert "Pods restart (3)" in text


def test_children_are_followed_to_any_depth(checkout):
    child = application("NAME", metadata=CASCADE).replace("NAME", "{{ . }}")
    files = chart("teams", "names: [a, b]\n", "{{ range .Values.names }}\n---\n" + child + "{{ end }}")
    files |= {f"{n}/config.yaml": config_map(n) for n in ("a", "b", "c", "loose")}
    files |= {"top/teams.yaml": application("teams", namespace="argocd"), "top/loose.yaml": application("loose")}
    checkout.merge(files | {"top/root.yaml": application("root", "top", namespace="argocd")})
    checkout.write(
        {"teams/values.yaml": "names: [a, c]\n", "a/config.yaml": config_map("a", v=2), "top/loose.yaml": None}
    )
    plan = checkout.plan()
    assert actions(plan) == {
        "root": {"prune loose"},
        "teams": {"prune b", "create c"},
        "a": {"update a"},
        "b": {"prune b"},
        "c": {"create c"},
        "loose": set(),
    }
    assert [a["action"] for a in plan["applications"]] == ["update", "prune", "create", "prune", "update", "update"]
    assert warnings(plan, "kept") == ["1 object is left behind: the Application has no resources finalizer"]
    assert plan["notCovered"] == []

    checkout.write({"teams/templates/all.yaml": "{{ broken"})
    plan = checkout.plan(status=1)
    assert actions(plan) == {"root": {"prune loose"}, "teams": set(), "a": {"update a"}, "loose": set()}


def test_what_a_reviewer_must_not_miss(checkout):
    claim, space = manifest("v1", "PersistentVolumeClaim", "data"), manifest("v1", "Namespace", "old")
    keep = config_map("keep", {"argocd.argoproj.io/sync-options": "Prune=false"})
    rules = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "dest"}]}
    files = plain("a", "b", "many") | plain("strict", project="strict")
    files |= {"argocd/project.yaml": manifest("argoproj.io/v1alpha1", "AppProject", "strict", spec=rules)}
    files |= {"a/data.yaml": "---\n".join([claim, space, keep]), "a/moving.yaml": config_map("moving")}
    files |= {"b/hook.yaml": job("migrate", {"argocd.argoproj.io/hook": "PreSync"})}
    files |= {"many/all.yaml": "---\n".join(config_map(f"c{n}") for n in range(11))}
    checkout.merge(files)
    checkout.write({"a/data.yaml": None, "a/moving.yaml": None, "b/moving.yaml": config_map("moving")})
    checkout.write(
        {"many/all.yaml": None, "strict/role.yaml": manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "r")}
    )
    plan = checkout.plan()
    assert actions(plan)["a"] == {"prune data", "prune old", "prune keep"}
    assert actions(plan)["b"] == {"update moving"}
    assert warnings(plan, "data") == ["Namespace old", "PersistentVolumeClaim dest/data"]
    assert warnings(plan, "kept") == ["ConfigMap dest/keep: it has Prune=false"]
    assert warnings(plan, "move") == ["ConfigMap dest/moving, from argocd/a"]
    assert warnings(plan, "hook") == ["Job dest/migrate (PreSync)"]
    assert ["more than half" in text for text in warnings(plan, "held")] == [True] * 11
    assert warnings(plan, "refused") == ["ClusterRole r: its kind is not permitted in project strict"]
    assert warnings(checkout.plan("--max-prune", "off"), "held") == []


def test_generated_values_are_no_changes_and_secrets_are_masked(checkout):
    times = "---\n" + config_map("times", at="{{ now | unixEpoch }}", v="{{ .Values.v }}")
    files = plain("s") | {"s/db.yaml": SECRET.format("old-password"), "argocd/h.yaml": application("h")}
    checkout.merge(files | chart("h", "v: 1\n", SECRET.format("x{{ randAlphaNum 20 }}") + times))
    checkout.write({"h/values.yaml": "v: 1\nunused: 2\n", "s/db.yaml": SECRET.format("new-password")})
    plan = checkout.plan()
    assert actions(plan) == {"s": {"update db"}}
    assert "Secret db: stringData.password" in warnings(plan, "generated")
    checkout.write({"h/values.yaml": "v: 2\n"})
    for output in ("text", "markdown", "json"):
        text = checkout.run("-o", output).stdout
        assert "++++++++" in text
        assert not re.search(r"-password|LXBhc3N3b3Jk|[-+]  at:", text)
        assert "+  v:" in text


def test_a_broken_render_fails_and_is_no_deletion(checkout):
    good = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: precious\n"
    checkout.merge(
        plain("syntax", "slip", "gone", "file", "fine", "old") | {"slip/p.yaml": good, "old/config.yaml": None}
    )
    checkout.write({"syntax/config.yaml": good + " x: [", "slip/p.yaml": good.replace("kind", "knid")})
    checkout.write({"argocd/file.yaml": application("file")[:-9], "fine/config.yaml": config_map("fine", v=2)})
    shutil.rmtree(checkout.repo.path / "gone")
    plan = checkout.plan(status=1)
    errors = {a["name"]: a["error"] for a in plan["applications"]}
    assert actions(plan) == {"syntax": set(), "slip": set(), "gone": set(), "file": set(), "fine": {"update fine"}}
    for name, cause in {"syntax": "config.yaml", "slip": "p.yaml", "gone": "not exist", "file": "file.yaml"}.items():
        assert cause in errors[f"argocd/{name}"]


def test_a_partial_answer_says_so(checkout, workbench):
    remote = {"repoURL": f"git://127.0.0.1:{workbench.git_daemon.port}/far"}
    files = plain("tool", source={"plugin": {"name": "cat"}}) | plain("far", "idle", source=remote)
    checkout.merge(files | {"argocd/set.yaml": manifest("argoproj.io/v1alpha1", "ApplicationSet", "set", spec={})})
    checkout.write({"argocd/far.yaml": application("far", "v2", source=remote), "tool/config.yaml": config_map("tool")})
    plan = checkout.plan()
    assert [gap["name"] for gap in plan["notCovered"]] == ["ApplicationSet argocd/set", "argocd/far", "argocd/tool"]
    assert "The plan is partial: 3 not covered" in checkout.run().stdout

    workbench.repo("far").commit({"far/a.yaml": config_map("far", v=1), "v2/a.yaml": config_map("far", v=2)})
    generate = {"command": ["sh", "-c", "git log -1 >&2 && cat config.yaml"]}
    plugins = workbench.dir / "definitions"
    plugins.mkdir()
    (plugins / "cat.yaml").write_text(
        manifest("argoproj.io/v1alpha1", "ConfigManagementPlugin", "cat", spec={"generate": generate})
    )
    plan = checkout.plan("--plugin-dir", plugins)
    assert actions(plan) == {"far": {"update far"}, "tool": {"update tool"}}
    assert len(plan["notCovered"]) == 1


def test_given_applications_and_values_for_a_chart_from_elsewhere(checkout, workbench):
    charts = workbench.repo("charts")
    charts.commit(chart("web", "v: 0\n", config_map("web", v="{{ .Values.v }}")))
    own = json.loads(application("x"))["spec"]["source"] | {"path": "", "ref": "values"}
    sources = [{"repoURL": charts.url, "path": "web", "helm": {"valueFiles": ["$values/web.yaml"]}}, own]
    web = json.loads(application("web", sources=sources))
    del web["spec"]["source"]
    checkout.merge(plain("a", "b") | {"web.yaml": "v: 1\n"})
    checkout.write({"web.yaml": "v: 2\n", "a/config.yaml": config_map("a"), "b/config.yaml": config_map("b")})
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": [web]})
    plan = checkout.plan("--applications", "-", "--applications", "argocd/a.yaml", stdin=listing)
    assert actions(plan) == {"web": {"update web"}, "a": {"update a"}}
    assert "holds no object" in checkout.run("--applications", "-", status=1).stderr


def test_a_change_cannot_choose_the_program_that_renders_it(checkout):
    def settings(options):
        return {"argocd-cm.yaml": config_map("argocd-cm", **{"kustomize.buildOptions": options})}

    files = plain("a") | {"a/kustomization.yaml": "resources: [../outside.yaml]\n", "outside.yaml": config_map("o")}
    checkout.merge(files | settings("--load-restrictor LoadRestrictionsNone"))
    checkout.write(settings("--no-such-flag") | {"outside.yaml": config_map("o", v=2)})
    plan = checkout.plan()
    assert actions(plan) == {"a": {"update o"}}
    assert [gap["name"] for gap in plan["notCovered"]] == ["argocd-cm"]


def test_a_missing_tool_hides_no_change(checkout, workbench):
    base = {"base/kustomization.yaml": "resources: [c.yaml]\n", "base/c.yaml": config_map("c")}
    checkout.merge(plain("a") | base | {"a/kustomization.yaml": "resources: [../base]\n"})
    checkout.write({"base/c.yaml": config_map("c", v=2)})
    only_git = workbench.dir / "only-git"
    only_git.mkdir()
    (only_git / "git").symlink_to(shutil.which("git"))
    assert "kustomize is not installed" in checkout.run(status=1, env={"PATH": str(only_git)}).stdout


def test_a_shallow_clone_a_linked_worktree_and_a_pinned_source(checkout, workbench):
    remote = workbench.repo()
    source = {"repoURL": remote.url}
    for version in ("v1", "v2"):
        remote.commit({"pinned/c.yaml": config_map("pinned", v=version)})
        remote.git("tag", version)
    pinned = {v: application("pinned", source=source | {"targetRevision": v}) for v in ("v1", "v2")}
    remote.commit(plain("a", source=source) | {"argocd/pinned.yaml": pinned["v1"]})
    workbench.run("git", "clone", "-q", "--depth=1", remote.url, workbench.dir / "shallow")
    checkout.repo.path = workbench.dir / "linked"
    workbench.run("git", "-C", workbench.dir / "shallow", "worktree", "add", "-q", checkout.repo.path)
    checkout.write({"a/config.yaml": config_map("a", v=2), "argocd/pinned.yaml": pinned["v2"]})
    assert actions(checkout.plan()) == {"a": {"update a"}, "pinned": {"update pinned"}}


def test_a_given_root_that_edits_itself_is_not_covered(checkout):
    root = application("root", namespace="argocd")
    checkout.merge({"root/root.yaml": root})
    checkout.write({"root/root.yaml": application("root", "elsewhere", namespace="argocd")})
    plan = checkout.plan("--applications", "-", stdin=root)
    assert actions(plan) == {"root": {"update root"}}
    assert "its own spec" in plan["notCovered"][0]["reason"]


def test_markdown_fits_a_comment_and_keeps_text_in_its_block(checkout):
    checkout.merge(plain("a"))
    hostile = "x\n```\n</details>\n````\n@everyone\r~~~\n"
    maps = [config_map("a</code>|`", text=hostile)]
    maps += [config_map(f"big-{n}", text=f"é {n}\n" * 2000) for n in range(20)]
    checkout.write({"a/more.yaml": "---\n".join(maps), "a/ticks.yaml": config_map("a0", text="x\n```\n@everyone\n")})
    text = checkout.run("-o", "markdown").stdout
    assert 40000 < len(text.encode()) <= 65536
    assert text.index("| `argocd/a` | update | 22 | 0 | 0 |") < text.index("<details")
    outside = re.sub(r"(?ms)^(`{3,})\w+\n.*?^ {0,3}\1`* *$", "", text)
    assert "@everyone" in text
    assert "@everyone" not in outside
    assert outside.count("<details") == outside.count("</details>") == outside.count("</code>")
    assert "more diffs are left out" in outside


def test_the_documented_workflow_passes_actionlint(workbench):
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/plan.md").read_text())
    (workflow,) = [block for block in blocks if "runs-on" in block]
    workbench.run("actionlint", "-", stdin=workflow)
