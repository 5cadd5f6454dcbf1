"""The cache renders what a commit touched and nothing else, and never differs from a fresh render."""

import os
import random

import pytest
from render_client import COMPONENT, chart, names_of, start_fixture, values_of  # noqa: F401

from lab import config_map

PATCH = "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {patched: '%s'}}"
UNRESTRICTED = {"kustomize_options": {"buildOptions": "--load-restrictor LoadRestrictionsNone"}}
MONOREPO = (
    {
        "README.md": "hello",
        "plain/a.yaml": config_map("a"),
        "plain/sub/b.yaml": config_map("b"),
        "shared/c.yaml": config_map("c"),
        "shared/patch.yaml": PATCH % 0,
        "shared/motd": "hello",
        "shared/values.yaml": "v: 0",
        "base/kustomization.yaml": "resources: [base.yaml]",
        "base/base.yaml": config_map("base"),
        "part/kustomization.yaml": COMPONENT,
        "part/part.yaml": config_map("part"),
        "one/kustomization.yaml": "{resources: [../base], components: [../part]}",
        "two/kustomization.yaml": "{resources: [../base], patches: [{path: ../shared/patch.yaml}],"
        " configMapGenerator: [{name: g, files: [key=../shared/motd]}]}",
        "jsonnet/main.jsonnet": "import 'lib.libsonnet'",
        "vendor/lib.libsonnet": "import '../shared/c.yaml'",
    }
    | chart("helm", dependencies=[{"name": "lib", "version": "1.0.0", "repository": "file://../lib"}])
    | chart("lib", "lib")
)
APPS = {
    "plain": {},
    "one": {},
    "two": UNRESTRICTED,
    "helm": {"source": {"helm": {"valueFiles": ["/shared/values*.yaml"]}}},
    "jsonnet": {"source": {"directory": {"jsonnet": {"libs": ["vendor"]}}}},
}


def monorepo(workbench):
    repo = workbench.repo()
    repo.commit(MONOREPO)
    (repo.path / "plain/link.yaml").symlink_to("../shared/c.yaml")
    repo.commit({})
    return repo


def render_all(renderer, repo, revision, apps=APPS, **request):
    calls = {app: renderer.send(repo, app, revision=revision, **more, **request) for app, more in apps.items()}
    return {app: renderer.receive(call) for app, call in calls.items()}


def test_a_commit_renders_exactly_the_users_of_what_changed(workbench, start):
    repo, renderer = monorepo(workbench), start()
    before = render_all(renderer, repo, "HEAD")
    assert not any(answer["cached"] for answer in before.values())
    steps = [
        ({"README.md": "other", "plain/sub/b.yaml": config_map("unread")}, set()),
        ({"plain/new.yaml": config_map("new")}, {"plain"}),
        ({"base/base.yaml": config_map("base", v=1)}, {"one", "two"}),
        ({"part/part.yaml": config_map("part", v=1)}, {"one"}),
        ({"shared/patch.yaml": PATCH % 1}, {"two"}),
        ({"shared/motd": "other"}, {"two"}),
        ({"shared/values.yaml": "v: 1"}, {"helm"}),
        ({"shared/values2.yaml": "v: 2"}, {"helm"}),
        ({"lib/values.yaml": "v: 1"}, {"helm"}),
        ({"shared/c.yaml": config_map("c", v=1)}, {"plain", "jsonnet"}),
        ({"jsonnet/lib.libsonnet": config_map("hides-the-library")}, {"jsonnet"}),
        ({"one/.argocd-source.yaml": "kustomize: {namePrefix: x-}"}, {"one"}),
    ]
    for files, users in steps:
        revision = repo.commit(files)
        now = render_all(renderer, repo, revision)
        assert {app for app in APPS if not now[app]["cached"]} == users, files
        assert {app for app in APPS if now[app]["text"] != before[app]["text"]} == users, files
        assert {answer["revision"] for answer in now.values()} == {revision}
        before = now
    assert (now["one"]["reason"], now["two"]["reason"]) == ("one changed", "inputs unchanged")
    assert renderer.metric("flotilla_renders_total") == len(APPS) + sum(len(users) for _, users in steps)


def test_the_key_covers_what_a_tool_is_told(workbench, start):
    repo, renderer = workbench.repo(), start()
    repo.commit(chart("helm") | {"plain/a.yaml": config_map("a")})
    versioned = {"helm": {"parameters": [{"name": "at", "value": "r$ARGOCD_APP_REVISION"}]}}
    for app in ("helm", "plain"):
        renderer.render(repo, app)
    renderer.render(repo, "helm", versioned)
    revision = repo.commit({"README.md": ""})
    assert values_of(renderer.render(repo, "helm", versioned)["objects"]) == {"at": f"r{revision}"}
    for change in ({"kube_version": "v1.31.0"}, {"api_versions": ["x/v1"]}):
        assert not renderer.render(repo, "helm", **change)["cached"]
        assert renderer.render(repo, "plain", **change)["cached"]
    for change in ({"app_name": "other"}, {"namespace": "other"}, {"no_cache": True}):
        assert not renderer.render(repo, "plain", **change)["cached"]


def test_a_replaced_tool_renders_again(workbench, start):
    repo, renderer, tool = workbench.repo(), start(), workbench.dir / "kustomize-9"
    repo.commit({"app/kustomization.yaml": "resources: []"})
    pinned = {"kustomize_options": {"versions": [{"name": "v9", "path": str(tool)}]}}
    for name in ("old", "newer"):
        tool.write_text(f"#!/bin/sh\necho '{config_map(name)}'")
        tool.chmod(0o755)
        assert names_of(renderer.render(repo, "app", {"kustomize": {"version": "v9"}}, **pinned)["objects"]) == [name]
    assert "v8 is not registered" in renderer.ask(repo, "app", {"kustomize": {"version": "v8"}}, **pinned)["error"]


def test_a_remote_base_makes_the_key_the_commit_unless_paths_are_declared(workbench, start):
    remote, repo, renderer = workbench.repo("remote"), workbench.repo(), start()
    remote.commit({"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("remote")})
    repo.commit({"app/kustomization.yaml": f"resources: ['file://{remote.path}//base?ref=main']"})
    assert names_of(renderer.render(repo, "app")["objects"]) == ["remote"]
    assert renderer.render(repo, "app")["cached"]
    renderer.render(repo, "app", generate_paths=".")
    repo.commit({"README.md": ""})
    assert not renderer.render(repo, "app")["cached"]
    assert renderer.render(repo, "app", generate_paths=".")["cached"]


def test_the_cache_survives_a_restart_and_damage(workbench, start):
    repo, first = workbench.repo(), start()
    apps = {f"app{n}": {} for n in range(5)}
    revision = repo.commit({f"{app}/a.yaml": config_map(app) for app in apps})
    before = render_all(first, repo, revision, apps)
    first.close()
    cut, flipped, swapped, emptied, intact = sorted((workbench.dir / "cache/manifests").iterdir())
    cut.write_bytes(cut.read_bytes()[:-30])
    flipped.write_bytes(flipped.read_bytes().replace(b"ConfigMap", b"ConfigMop"))
    swapped.write_bytes(intact.read_bytes())
    emptied.write_bytes(b"")
    abandoned = workbench.dir / "cache/work/killed/tool"
    abandoned.mkdir(parents=True)
    after = render_all(start(), repo, revision, apps)
    assert [after[app]["text"] for app in apps] == [before[app]["text"] for app in apps]
    assert sum(answer["cached"] for answer in after.values()) == 1
    assert not abandoned.exists()


def test_the_cache_keeps_to_its_size_by_dropping_the_least_used(workbench, start):
    repo, renderer = workbench.repo(), start(cacheSize=100_000)
    files = {f"app{n}/a.yaml": config_map("a", filler="x" * 8000) for n in range(30)}
    revision = repo.commit(files | {"huge/a.yaml": config_map("a", filler="x" * 300_000)})
    for n in range(30):
        renderer.render(repo, f"app{n}", revision=revision)
        assert renderer.render(repo, "app0", revision=revision)["cached"]
        assert sum(entry.stat().st_size for entry in (workbench.dir / "cache/manifests").iterdir()) <= 100_000
    assert not renderer.render(repo, "app1", revision=revision)["cached"]
    assert len(renderer.render(repo, "huge", revision=revision)["text"]) > 300_000


def mutate(rng, repo, step):
    """One random change. It may well break an Application, which must then fail with and without the cache alike."""
    paths = sorted(repo.git("ls-files", "-z").strip("\0").split("\0"))
    name, other = rng.choice(paths), rng.choice(paths)
    path = repo.path / name
    fresh = repo.path / rng.choice(["plain", "plain/sub", "shared", "base", "lib/templates", "helm/templates"])
    fresh /= rng.choice(["é ü", "values-名", "n"]) + f"{step}.yaml"
    fresh.parent.mkdir(parents=True, exist_ok=True)
    action = rng.choice(["edit", "edit", "edit", "add", "rename", "delete", "mode", "link", "relink", "restore"])
    if action == "edit" and path.is_file():
        text = path.read_text()
        path.write_text(text.replace('"data": {', f'"data": {{"k{step}": "v", ').replace('", }', '"}') + "\n")
    elif action == "add":
        fresh.write_text(config_map(f"new{step}"))
    elif action == "rename" and not path.is_symlink():
        path.rename(fresh)
    elif action == "delete":
        path.unlink()
    elif action == "mode" and path.is_file():
        path.chmod(path.stat().st_mode ^ 0o111)
    elif action == "link":
        fresh.symlink_to(os.path.relpath(repo.path / other, fresh.parent))
    elif action == "relink" and not path.is_symlink():
        path.rename(fresh)
        path.symlink_to(os.path.relpath(fresh, path.parent))
    elif action == "restore":
        repo.git("checkout", repo.git("rev-list", "--max-parents=0", "HEAD"), "--", ".")
    return repo.commit({}, f"{action} {name}")


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("RENDER_SEEDS", "1"))))
def test_cached_equals_fresh_through_random_changes(workbench, start, seed):
    rng, repo = random.Random(seed), monorepo(workbench)
    cached, uncached = start(), start(cacheSize=0, cacheDir=str(workbench.dir / "other"))
    apps = APPS | {"plain": {"source": {"directory": {"recurse": True}}}}
    hits = 0
    for step in range(20):
        revision = mutate(rng, repo, step)
        got, want = render_all(cached, repo, revision, apps), render_all(uncached, repo, revision, apps, no_cache=True)
        for app in apps:
            assert got[app].get("text") == want[app].get("text"), (app, repo.git("log", "--format=%s"))
            hits += got[app].get("cached", False)
        # Both sides would miss an input that planning overlooks, and the tool on a full checkout would not.
        for app, flags in (("one", []), ("two", ["--load-restrictor", "LoadRestrictionsNone"])):
            if not got[app].get("cached") and (repo.path / app / "kustomization.yaml").exists():
                direct = workbench.run("kustomize", "build", repo.path / app, *flags, check=False)
                assert (direct.returncode == 0) == ("text" in got[app]), (app, got[app], direct.stderr)
    assert hits > 20
