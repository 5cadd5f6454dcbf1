"""A plugin can call git. No cluster."""

import contextlib
import json

import pytest
from render_client import start_fixture  # noqa: F401
from test_plugin_tracing import NAMED, plugin

from lab import ARGOCD, FLOTILLA
from lab.grpc import call
from lab.sources import LOGIN, WebServer, basic, git_backend

QUESTIONS = """git rev-parse HEAD origin/main; git describe --tags --dirty; git rev-list --count HEAD
git log -1 --format=%s -- .; git ls-files; git status --porcelain; git show v1:app/input"""


def untraced(workbench, script):
    spec = plugin(workbench, script)
    del spec["inputs"]
    return spec


def history(repo):
    repo.commit({"app/input": "old"}, "first")
    repo.git("tag", "-a", "-m", "release", "v1")
    repo.commit({"app/input": "new"}, "second")
    return repo.commit({"README": "text"}, "third")


def answers(revision):
    return f"{revision}_{revision}_v1-2-g{revision[:7]}_3_second_input_old"


def seen(manifests):
    return manifests[0]["data"]["seen"]


def generate(workbench, repo, revision, **login):
    source = {"repoURL": repo.url, "path": "app"} | NAMED
    request = {"repo": {"repo": repo.url} | login, "source": source, "appName": "app", "revision": revision}
    return seen([json.loads(text) for text in call(workbench, "GenerateManifest", request)["manifests"]])


@pytest.mark.parametrize(("server", "sidecar"), [(ARGOCD, ARGOCD), (FLOTILLA, ARGOCD), (FLOTILLA, FLOTILLA)])
def test_git_answers_as_under_argo_cd(workbench, server, sidecar):
    repo = workbench.repo()
    revision = history(repo)
    workbench.cmp_server(sidecar, "p", untraced(workbench, QUESTIONS))
    workbench.repo_server(server)
    assert generate(workbench, repo, revision) == answers(revision)


def test_the_history_is_sent_once_and_holds_no_credential(workbench):
    repo = workbench.repo()
    script = f"""cat ../.git/config; grep -rl '{LOGIN["password"]}' ../.git
    stat -c =%i= $(cat ../.git/objects/info/alternates)/pack/*.pack; ls ../.git/objects/pack"""
    workbench.cmp_server(FLOTILLA, "p", untraced(workbench, script))
    workbench.repo_server(FLOTILLA)
    with contextlib.closing(WebServer(git_backend(workbench, basic()))) as host:
        repo.url = f"{host.url}/repo"
        first = generate(workbench, repo, history(repo), **LOGIN)
        second = generate(workbench, repo, repo.commit({"README": "more"}), **LOGIN)
    assert "127.0.0.1" in first and LOGIN["password"] not in first and ".git" not in first and "pack-" not in first
    (inode,) = [part for part in first.split("=") if part.isdigit()]
    assert f"={inode}=" in second


def test_a_result_is_keyed_by_the_commit_and_declared_paths_get_no_git(workbench, start):
    spec = untraced(workbench, "git rev-parse HEAD; git -C ../module log -1 --format=%s")
    repo, module, renderer = (
        workbench.repo(),
        workbench.repo("module"),
        start(pluginDir=str(workbench.plugin_dir("p", spec))),
    )
    module.commit({"file": ""}, "of-the-module")
    repo.git("-c", "protocol.git.allow=always", "submodule", "-q", "add", module.url, "module")
    for files in ({"app/input": ""}, {}):
        revision = repo.commit(files)
        assert seen(renderer.render(repo, "app", NAMED)["objects"]) == f"{revision}_of-the-module_"
    assert "not_a_git_repository" in seen(renderer.render(repo, "app", NAMED, generate_paths=".")["objects"])
    excluding = start(pluginDir=str(workbench.dir / "cmp-p"), exclusions=[".git/*"], cacheDir=str(workbench.dir / "c"))
    assert "not_a_git_repository" in seen(excluding.render(repo, "app", NAMED)["objects"])


def test_the_render_command_lends_the_history_of_the_working_tree(workbench):
    repo = workbench.repo()
    revision = history(repo)
    spec = untraced(workbench, f"{QUESTIONS}; git tag mine") | {"discover": {"fileName": "input"}}
    done = workbench.flotilla(
        "render", repo.path / "app", "--plugin-dir", workbench.plugin_dir("p", spec), "-o", "json"
    )
    assert seen(json.loads(done.stdout)) == answers(revision)
    assert repo.git("tag") == "v1"
