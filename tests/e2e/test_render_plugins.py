"""How the renderer drives plugins: environment, discovery, declared paths, the limit, and callers that give up."""

import json

import pytest
from render_client import chart, names_of, start_fixture  # noqa: F401

from lab import FLOTILLA, config_map, wait_for
from lab.grpc import GrpcError, call

NAMED = {"plugin": {"name": "p"}}
REPORT = """import json, os, pathlib
files = sorted(str(p.relative_to("..")) for p in pathlib.Path("..").rglob("*") if p.is_file())
head = {"apiVersion": "v1", "kind": "Report", "metadata": {"name": "r"}}
print(json.dumps(head | {"env": dict(os.environ), "files": files}))"""


class Plugin:
    """A plugin that logs each start and end, and does not end while its Application's `hold` file exists."""

    def __init__(self, workbench, start):
        self.dir, self.start_renderer = workbench.dir, start
        self.journal = self.dir / "journal"
        self.journal.touch()

    def start(self, spec=None, **settings):
        script = (
            f'echo "+$ARGOCD_APP_NAME $(cat input)" >> {self.journal}; '
            f'while [ -e {self.dir}/hold ]; do sleep 0.02; done; echo "-$ARGOCD_APP_NAME" >> {self.journal}; '
            "grep -q fail input && echo broken >&2 && exit 1; "
            'echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: $(cat input)}}"'
        )
        spec = {"generate": {"command": ["sh", "-c", script]}} | (spec or {})
        definition = {"kind": "ConfigManagementPlugin", "metadata": {"name": "p"}, "spec": spec}
        (self.dir / "plugins/p.json").write_text(json.dumps(definition))
        return self.start_renderer(pluginDir=str(self.dir / "plugins"), **settings)

    def hold(self):
        (self.dir / "hold").touch()

    def release(self):
        (self.dir / "hold").unlink()

    def lines(self):
        return self.journal.read_text().splitlines()


@pytest.fixture
def plugin(workbench, start):
    return Plugin(workbench, start)


def test_a_plugin_gets_argo_cds_environment_and_its_declared_paths(workbench, plugin):
    repo = workbench.repo()
    renderer = plugin.start({"generate": {"command": ["/usr/bin/python3", "-c", REPORT]}}, exclusions=["*/*.md"])
    revision = repo.commit({"app/input": "", "app/x.md": "", "lib/a.txt": "", "lib/b.bin": "", "other/c": ""})
    block = {
        "name": "p",
        "env": [{"name": "WHO", "value": "$ARGOCD_APP_NAME on $KUBE_VERSION"}],
        "parameters": [{"name": "a-b", "string": "<", "array": ["x"], "map": {"é.k": "y"}}],
    }
    cluster = {"kube_version": "v1.33.1+k3s", "api_versions": ["apps/v1", "v1"]}
    report = renderer.render(repo, "app", {"plugin": block}, **cluster)["objects"][0]
    expected = {
        "ARGOCD_APP_REVISION": revision,
        "ARGOCD_APP_REVISION_SHORT_8": revision[:8],
        "ARGOCD_APP_SOURCE_REPO_URL": repo.url,
        "ARGOCD_APP_NAMESPACE": "dest",
        "ARGOCD_ENV_WHO": "app on 1.33.1",
        "KUBE_API_VERSIONS": "apps/v1,v1",
        "ARGOCD_APP_PARAMETERS": '[{"array":["x"],"map":{"é.k":"y"},"name":"a-b","string":"\\u003c"}]',
        **{"PARAM_A_B": "<", "PARAM_A_B_0": "x", "PARAM_A_B___K": "y"},
    }
    assert {name: report["env"].get(name) for name in expected} == expected
    assert ".git/HEAD" in report["files"]
    assert [name for name in report["files"] if name[0] != "."] == ["app/input", "lib/a.txt", "lib/b.bin", "other/c"]

    declared = {"generate_paths": ".; /lib/*.txt"}
    assert renderer.render(repo, "app", NAMED, **declared)["objects"][0]["files"] == ["app/input", "lib/a.txt"]
    renderer.render(repo, "app", NAMED)
    repo.commit({"lib/b.bin": "new"})
    assert renderer.render(repo, "app", NAMED, **declared)["cached"]
    assert renderer.render(repo, "app", NAMED, call="changed", since=revision, **declared)["value"] is False
    assert not renderer.render(repo, "app", NAMED)["cached"]
    repo.commit({"lib/new.txt": ""})
    assert not renderer.render(repo, "app", NAMED, **declared)["cached"]
    assert renderer.render(repo, "app", NAMED, call="changed", since=revision, **declared)["value"] is True


def test_discovery_is_kept_for_an_unchanged_tree_and_its_failure_is_an_error(workbench, plugin):
    repo = workbench.repo()
    find = "[ -e broken ] && echo cannot tell >&2 && exit 1; find . -name input"
    renderer = plugin.start({"discover": {"find": {"command": ["sh", "-c", find]}}})
    repo.commit({"mine/input": "one", "plain/a.yaml": config_map("a")})
    for readme in ("1", "2"):
        repo.commit({"README.md": readme})
        assert [renderer.render(repo, app)["type"] for app in ("mine", "plain")] == ["Plugin", "Directory"]
    assert renderer.metric("flotilla_render_discoveries_total") == 2
    assert "could not find cmp-server plugin" in renderer.ask(repo, "plain", NAMED)["error"]
    repo.commit({"mine/broken": ""})
    assert "cannot tell" in renderer.ask(repo, "mine")["error"]


def test_a_slow_plugin_keeps_to_the_limit_and_delays_nothing_else(workbench, plugin):
    repo, renderer = workbench.repo(), plugin.start(parallelism=1)
    revision = repo.commit({f"{app}/input": app for app in "abc"} | chart("helm") | {"plain/a.yaml": config_map("a")})
    plugin.hold()
    calls = [renderer.send(repo, "a", NAMED, revision=revision)]
    wait_for("the first run", plugin.lines)
    calls += [renderer.send(repo, app, NAMED, revision=revision, priority=n) for n, app in enumerate("bc")]
    wait_for("two queued", lambda: renderer.metric("flotilla_plugin_queue_depth") == 2)
    assert renderer.render(repo, "helm")["waited"] == "tool"
    assert "waited" not in renderer.render(repo, "plain", {"directory": {}})
    plugin.release()
    assert [renderer.receive(sent)["waited"] for sent in calls] == ["plugin"] * 3
    assert plugin.lines() == ["+a a", "-a", "+c c", "-c", "+b b", "-b"]


def test_a_render_outlives_its_caller_and_a_queued_one_gives_way(workbench, plugin):
    repo, renderer = workbench.repo(), plugin.start(parallelism=1)
    old = repo.commit({"a/input": "a", "b/input": "old"})
    new = repo.commit({"b/input": "new"})
    plugin.hold()

    def give_up(app, revision):
        assert renderer.ask(repo, app, NAMED, revision=revision, timeoutMs=200)["error"] == "gave up"

    wait_for("a to run", lambda: give_up("a", old) or plugin.lines())
    wait_for("b to queue", lambda: give_up("b", old) or renderer.metric("flotilla_plugin_queue_depth") == 1)
    joined = [renderer.send(repo, "a", NAMED, revision=old) for _ in range(2)]
    later = renderer.send(repo, "b", NAMED, revision=new)
    wait_for("both of b's discoveries", lambda: renderer.metric("flotilla_render_discoveries_total") == 3)
    give_up("b", new)
    plugin.release()
    assert [names_of(renderer.receive(sent)["objects"]) for sent in (*joined, later)] == [["a"], ["a"], ["new"]]
    assert plugin.lines() == ["+a a", "-a", "+b new", "-b"]


def test_failures_are_kept_briefly_and_a_hard_refresh_runs_anew(workbench, plugin):
    repo, renderer = workbench.repo(), plugin.start()
    repo.commit({"a/input": "fail", "b/input": "b"})
    for _ in range(3):
        assert "broken" in renderer.ask(repo, "a", NAMED)["error"]
        renderer.render(repo, "b", NAMED)
    assert renderer.metric("flotilla_renders_total") == 2
    assert "broken" in renderer.ask(repo, "a", NAMED, no_cache=True)["error"]
    assert renderer.render(repo, "b", NAMED, no_cache=True)["reason"] == "hard refresh"
    assert [line for line in plugin.lines() if line[0] == "+"] == ["+a fail", "+b b"] * 2


def test_an_edited_plugin_renders_again_after_a_restart(workbench, plugin):
    repo = workbench.repo()
    repo.commit({"a/input": "a"})
    edited = {"generate": {"command": ["echo", config_map("edited")]}}
    for spec, cached, name in ((None, False, "a"), (None, True, "a"), (edited, False, "edited")):
        renderer = plugin.start(spec)
        answer = renderer.render(repo, "a", NAMED)
        assert (answer["cached"], names_of(answer["objects"])) == (cached, [name])
        renderer.close()


def test_a_source_does_not_turn_plain_while_its_sidecar_is_away(workbench):
    repo = workbench.repo()
    repo.commit({"app/marker": ""})
    spec = {"discover": {"fileName": "marker"}, "generate": {"command": ["echo", config_map("a")]}}
    sidecar = workbench.cmp_server(FLOTILLA, "p", spec)
    workbench.repo_server(FLOTILLA)
    request = {"repo": {"repo": repo.url}, "source": {"repoURL": repo.url, "path": "app"}, "appName": "app"}
    assert call(workbench, "GenerateManifest", request)["sourceType"] == "Plugin"
    sidecar.stop()
    cached = call(workbench, "GenerateManifest", request)
    assert (cached["sourceType"], cached["cached"]) == ("Plugin", True)
    repo.commit({"app/marker": "changed"})
    with pytest.raises(GrpcError, match="plugin discovery: plugin p"):
        call(workbench, "GenerateManifest", request | {"noRevisionCache": True})
