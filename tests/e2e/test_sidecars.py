"""The plugin protocol between repo-servers and sidecars of both engines."""

import contextlib
import itertools
import json

import pytest

from lab import ARGOCD, FLOTILLA, config_map, flotilla_binary, in_parallel, wait_for
from lab.grpc import GrpcError, call, tgz, upload
from lab.sources import LOGIN, Sshd, WebServer, basic, git_backend

PRINT_NAME = """echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "'$ARGOCD_APP_NAME'"}}'"""
MIXES = [(FLOTILLA, ARGOCD), (FLOTILLA, FLOTILLA), (ARGOCD, FLOTILLA)]


def script(text, **spec):
    return {"generate": {"command": ["sh", "-c", text]}} | spec


def request(repo, name, **source):
    return {"repo": {"repo": repo.url}, "source": {"repoURL": repo.url, "path": name} | source, "appName": name}


def names(reply):
    return [json.loads(text)["metadata"]["name"] for text in reply["manifests"]]


@pytest.mark.parametrize(("server", "sidecar"), MIXES)
def test_discovery_parameters_and_environment(workbench, server, sidecar):
    repo = workbench.repo()
    big = {"found/noise.bin": bytes(range(256)) * 4000}
    repo.commit(big | {"found/marker.txt": "m", "found/bare.yaml": config_map("bare"), "plain/a.yaml": config_map("a")})
    report = """echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "'$(cat marker.txt)-$(wc -c <noise.bin)$PARAM_LIST_1$PARAM_MAP_K$ARGOCD_ENV_X'"}}'"""  # noqa: E501
    announced = [{"name": "list", "title": "A list", "collectionType": "array", "array": ["x"]}]
    spec = script(report, version="v1", discover={"fileName": "marker.*"}, parameters={"static": announced})
    workbench.cmp_server(sidecar, "tool", spec)
    workbench.repo_server(server)

    assert call(workbench, "ListPlugins", {}) == {"items": [{"name": "tool-v1"}]}
    assert names(call(workbench, "GenerateManifest", request(repo, "found"))) == ["m-1024000"]
    assert names(call(workbench, "GenerateManifest", request(repo, "plain"))) == ["a"]
    parameters = [{"name": "list", "array": {"items": ["a", "b"]}}, {"name": "map", "map": {"items": {"k": "c"}}}]
    plugin = {"name": "tool-v1", "parameters": parameters, "env": [{"name": "X", "value": "d"}]}
    assert names(call(workbench, "GenerateManifest", request(repo, "found", plugin=plugin))) == ["m-1024000bcd"]
    details = call(workbench, "GetAppDetails", request(repo, "found", plugin=plugin))
    assert details == {"type": "Plugin", "plugin": {"parametersAnnouncement": announced}}
    for name in ("absent", "../plugins/tool-v1")[: 2 if server == FLOTILLA else 1]:
        with pytest.raises(GrpcError, match="could not find"):
            call(workbench, "GenerateManifest", request(repo, "found", plugin={"name": name}))


@pytest.mark.parametrize("sidecar", [ARGOCD, FLOTILLA])
def test_the_limit_holds_to_the_end_of_a_run_and_outlasts_callers(workbench, sidecar):
    apps, journal, gate = [f"app-{n}" for n in range(4)], workbench.dir / "journal", workbench.dir / "open"
    repo = workbench.repo()
    repo.commit({f"{app}/input.txt": app for app in apps} | {"plain/a.yaml": config_map("a")})
    journal.touch()
    run = f"echo 1 >> {journal}; until [ -e {gate} ]; do sleep 0.05; done; sleep 0.1; echo -1 >> {journal}"
    workbench.cmp_server(sidecar, "slow", script(f"{run}; {PRINT_NAME}"))
    server = workbench.repo_server(FLOTILLA, "--parallelismlimit", 1)

    def generate(app, timeout=90):
        try:
            return names(
                call(workbench, "GenerateManifest", request(repo, app, plugin={"name": "slow"}), timeout=timeout)
            )
        except GrpcError as error:
            return error.code

    def all_queued():
        assert set(in_parallel(lambda app: generate(app, timeout=1), apps)) <= {"DeadlineExceeded", ""}
        return server.metric("flotilla_sidecar_runs", state="waiting") == len(apps) - 1

    wait_for("a full queue whose callers have given up", all_queued)
    assert names(call(workbench, "GenerateManifest", request(repo, "plain"))) == ["a"]
    gate.touch()
    assert in_parallel(generate, apps) == [[app] for app in apps]
    steps = [int(step) for step in journal.read_text().split()]
    assert (max(itertools.accumulate(steps)), steps.count(1)) == (1, len(apps))


def test_a_sidecar_that_is_away_is_an_error_not_a_bare_directory(workbench):
    repo = workbench.repo()
    repo.commit({f"{app}/{name}": config_map("bare") for app in "abc" for name in ("marker.txt", "bare.yaml")})
    spec = script(PRINT_NAME, discover={"fileName": "marker.txt"})
    sidecar = workbench.cmp_server(FLOTILLA, "tool", spec)
    workbench.repo_server(FLOTILLA)
    assert names(call(workbench, "GenerateManifest", request(repo, "a"))) == ["a"]
    sidecar.stop()
    with pytest.raises(GrpcError, match="tool"):
        call(workbench, "GenerateManifest", request(repo, "b"))
    workbench.cmp_server(FLOTILLA, "tool", spec | script(PRINT_NAME.replace("$ARGOCD_APP_NAME", "new")))
    assert names(call(workbench, "GenerateManifest", request(repo, "a"))) == ["new"]


def test_a_run_in_a_stock_sidecar_has_a_time_limit(workbench):
    repo = workbench.repo()
    repo.commit({"a/input.txt": ""})
    workbench.cmp_server(ARGOCD, "endless", script("exec sleep 100"))
    workbench.repo_server(FLOTILLA, "--plugin-timeout", "1s")
    with pytest.raises(GrpcError, match="longer than --plugin-timeout, 1s"):
        call(workbench, "GenerateManifest", request(repo, "a", plugin={"name": "endless"}))


def test_a_bad_upload_is_refused_and_leaves_nothing(workbench):
    workbench.cmp_server(FLOTILLA, "cat", script("cat a.yaml"))
    archive = tgz({"app/a.yaml": config_map("a")})
    good = upload(archive, "file", appRelPath="app")
    for messages, text in (
        (upload(archive, "file", checksum="0" * 64), "checksum validation error"),
        (upload(archive, "file", appRelPath="../.."), "illegal appPath"),
        (upload(tgz({"../a.yaml": ""}), "file"), "illegal filepath in archive"),
        (good[1:], "metadata is nil"),
        (good + good, "stream request file is nil"),
    ):
        with pytest.raises(GrpcError, match=text):
            call(workbench, "GenerateManifest", *messages, plugin="cat")
    assert names(call(workbench, "GenerateManifest", *good, plugin="cat")) == ["a"]
    assert not list((workbench.dir / "cmp-cat").rglob("upload-*"))


@pytest.mark.parametrize(("server", "sidecar"), MIXES)
def test_git_credentials_reach_only_the_plugins_that_ask(workbench, server, sidecar):
    repo = workbench.repo()
    repo.commit({"a/input.txt": ""})
    helpers = workbench.dir / "helpers"
    helpers.mkdir()
    (helpers / "argocd").symlink_to(flotilla_binary())
    env = {"PATH": f"{helpers}:{workbench.env['PATH']}", "GIT_TERMINAL_PROMPT": "0"}
    for name, wanted in (("trusted", True), ("other", False)):
        spec = script(f'git ls-remote "$ARGOCD_APP_SOURCE_REPO_URL" >&2 && {PRINT_NAME}', provideGitCreds=wanted)
        workbench.cmp_server(sidecar, name, spec, env=env)
    workbench.repo_server(server)
    with contextlib.closing(WebServer(git_backend(workbench, basic()))) as host:
        repo.url = f"{host.url}/repo"
        login = {"repo": {"repo": repo.url} | LOGIN}
        assert names(call(workbench, "GenerateManifest", request(repo, "a", plugin={"name": "trusted"}) | login)) == [
            "a"
        ]
        with pytest.raises(GrpcError, match="could not read Username"):
            call(workbench, "GenerateManifest", request(repo, "a", plugin={"name": "other"}) | login)


def report(**commands):
    """A plugin with provideGitCreds whose ConfigMap holds what each command printed."""
    data = ", ".join(f'\\"{key}\\": \\"$({command})\\"' for key, command in commands.items())
    head = '\\"apiVersion\\": \\"v1\\", \\"kind\\": \\"ConfigMap\\", \\"metadata\\": {\\"name\\": \\"a\\"}'
    return script(f'echo "{{{head}, \\"data\\": {{{data}}}}}"', provideGitCreds=True)


def reported(workbench, repo, credentials):
    message = request(repo, "a", plugin={"name": "p"}) | {"repo": {"repo": repo.url} | credentials}
    return json.loads(call(workbench, "GenerateManifest", message)["manifests"][0])["data"]


def test_a_script_can_ask_for_the_password_of_its_own_host_only(workbench):
    repo = workbench.repo()
    repo.commit({"a/input.txt": ""})
    with contextlib.closing(WebServer(git_backend(workbench, basic()))) as host:
        repo.url = f"{host.url}/repo"
        spec = report(
            program="echo $GIT_ASKPASS",
            user="$GIT_ASKPASS Username",
            own=f"$GIT_ASKPASS \"Password for '{host.url.replace('://', '://me@')}': \"",
            other=f"$GIT_ASKPASS \"Password for '{host.url}@other.invalid': \"",
            git="GIT_CONFIG_COUNT=0 git ls-remote $ARGOCD_APP_SOURCE_REPO_URL main | cut -f2",
        )
        workbench.cmp_server(FLOTILLA, "p", spec)
        workbench.repo_server(FLOTILLA)
        expected = {"user": LOGIN["username"], "own": LOGIN["password"], "other": "", "git": "refs/heads/main"}
        assert reported(workbench, repo, LOGIN) == expected | {"program": "argocd"}


def test_a_plugin_needs_none_of_the_repo_servers_files_for_ssh(workbench):
    repo = workbench.repo()
    repo.commit({"a/input.txt": ""})
    sshd = Sshd(workbench)
    sshd.trust()
    repo.url = f"{sshd.url}/repo"
    spec = report(
        command="echo $GIT_SSH_COMMAND",
        key="head -1 $(echo $GIT_SSH_COMMAND | sed 's/.* -i //; s/ .*//')",
        git="git ls-remote $ARGOCD_APP_SOURCE_REPO_URL main | cut -f2",
        leftover="printenv FLOTILLA_GIT_FILES",
    )
    workbench.cmp_server(FLOTILLA, "p", spec)
    workbench.repo_server(FLOTILLA)
    seen = reported(workbench, repo, {"sshPrivateKey": sshd.key})
    assert (seen["key"], seen["git"], seen["leftover"]) == (sshd.key.splitlines()[0], "refs/heads/main", "")
    assert all("/proc/" in word for word in seen["command"].split() if "/" in word)


def test_deleting_its_note_retires_a_sidecar_at_once(workbench):
    repo = workbench.repo()
    repo.commit({f"{name}/c.yaml": config_map(name) for name in "ab"})
    sidecar = workbench.cmp_server(FLOTILLA, "p", script(PRINT_NAME, discover={"fileName": "never"}))
    workbench.repo_server(FLOTILLA)
    assert names(call(workbench, "GenerateManifest", request(repo, "a"))) == ["a"]
    sidecar.stop()
    with pytest.raises(GrpcError, match="is gone"):
        call(workbench, "GenerateManifest", request(repo, "b"))
    (note,) = workbench.dir.rglob("*.sock.known")
    note.unlink()
    assert names(call(workbench, "GenerateManifest", request(repo, "b"))) == ["b"]
