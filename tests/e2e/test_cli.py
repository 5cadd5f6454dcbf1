"""The command line's habits, its first-run errors, the log and the probes."""

import contextlib
import http.server
import json
import os
import pty
import re
import subprocess
import threading
import urllib.error

import pytest

from lab import config_map, flotilla_binary, free_port, tool
from lab.fleet import Fleet
from lab.process import http_get

COMMANDS = [
    "up",
    "controller",
    "repo-server",
    "cmp-server",
    "render",
    "plugin run",
    "status",
    "explain",
    "diff",
    "shards",
    "sync",
    "refresh",
    "wait",
    "history",
    "rollback",
    "terminate",
    "confirm",
    "pause",
    "resume",
]
CLUSTER_COMMANDS = [["up"], ["status"], ["shards"], ["explain", "app"], ["diff", "app"]]


def on_terminal(bench, *args, env=None):
    master, slave = pty.openpty()
    environment = bench.env | {"TERM": "xterm"} | (env or {})
    with subprocess.Popen([flotilla_binary(), *map(str, args)], env=environment, stdout=slave, stderr=slave):
        os.close(slave)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(master, 65536):
                output += chunk
    os.close(master)
    return output.decode()


def failure(bench, command, *flags, env=None):
    """The one line that a command leaves on standard error, log records aside."""
    serving = ["--metrics-port", free_port(), "--cache-dir", bench.dir / "cache"] if command == ["up"] else []
    done = bench.flotilla(*command, *serving, *flags, "--loglevel", "error", check=False, env=env)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done
    return done.stderr


def test_help_has_examples_and_the_manual_has_every_command(workbench):
    overview = workbench.flotilla("--help").stdout
    (workbench.dir / "flotilla.1").write_text(workbench.flotilla("man").stdout)
    manual = workbench.run("man", "--warnings", "-l", workbench.dir / "flotilla.1", env={"MANWIDTH": "200"})
    assert manual.stderr == ""
    for command in COMMANDS:
        assert f"\n  {command} " in overview and f"flotilla {command} " in manual.stdout
        assert f"Examples:\n  flotilla {command}" in workbench.flotilla(*command.split(), "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("stauts", "flotilla status"),
        ("verison", "flotilla version"),
        ("status --wacth", "--watch"),
        ("explain app --kubeconfg x", "--kubeconfig"),
        ("status -o yaml", "json"),
        ("explain", "APP"),
        ("diff app --timeout 9223372036854775", "not a duration"),
        ("completion fish", "bash|zsh"),
    ],
)
def test_wrong_usage_gets_a_hint(workbench, arguments, hint):
    done = workbench.flotilla(*arguments.split(), check=False)
    assert (done.returncode, done.stdout) == (2, "") and hint in done.stderr


def complete(bench, shell, line):
    script = bench.dir / f"completion.{shell}"
    script.write_text(bench.flotilla("completion", shell).stdout)
    words = line.split(" ")
    setup = f"COMP_WORDS=({' '.join(map(repr, words))}); COMP_CWORD={len(words) - 1}"
    ask = f'{setup}; _flotilla_words; echo "${{COMPREPLY[@]}}"'
    if shell == "zsh":
        # As bashcompinit calls a completion function.
        as_bash = f"f() {{ emulate -L sh; setopt kshglob noshglob; {ask} }}; f"
        program = f"autoload -U compinit; compinit -u -D; source {script}; {as_bash}"
    else:
        program = f"source {script}; {ask}"
    done = bench.run(shell, "-c", program, env={"PATH": f"{flotilla_binary().parent}:{bench.env['PATH']}"})
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(lab, shell):
    Fleet(lab, 2)
    assert "explain" in complete(lab, shell, "flotilla ex")
    assert "--watch" in complete(lab, shell, "flotilla status --wa")
    assert complete(lab, shell, "flotilla diff -o ") == ["text", "json"]
    assert complete(lab, shell, "flotilla explain ") == ["app-0", "app-1"]
    assert complete(lab, shell, "flotilla sync app-0 ") == ["app-0", "app-1"]
    assert complete(lab, shell, f"flotilla diff -n {lab.dest} ") == []


def test_progress_shows_only_on_a_terminal(workbench):
    plugin = workbench.plugin_dir("slow", {"generate": {"command": ["sleep", "1.5"]}})
    arguments = ["plugin", "run", plugin / "plugin.yaml", plugin]
    assert "Running plugin slow... " in on_terminal(workbench, *arguments)
    assert workbench.flotilla(*arguments).stderr == ""


def test_status_logs_and_probes(lab):
    assert "No Applications in namespace" in lab.flotilla("status").stdout
    fleet = Fleet(lab, 2)
    watch = lab.start("watch", [flotilla_binary(), "status", "--watch"])
    shards = lab.start("shards", [flotilla_binary(), "shards", "--watch", "-o", "json"])
    watch.wait_for_log("No shard is running")
    shard = fleet.start("a", "--logformat", "json")
    fleet.wait_settled()
    watch.wait_for_log("2 Applications on 1 shard: 2 Synced; 2 Healthy")
    shards.wait_for_log(f'"{lab.ns}/app-1"')

    table = lab.flotilla("status").stdout
    assert table.splitlines()[1].split() == ["app-0", "default", "Synced", "Healthy", fleet.revision[:7], "a"]
    assert "\x1b" not in table + on_terminal(lab, "status", env={"NO_COLOR": "1"}).replace("\x1b[K", "")
    assert "\x1b[32mSynced\x1b[0m" in on_terminal(lab, "status")
    elsewhere = {"KUBECONFIG": str(lab.dir / "absent")}
    report = json.loads(lab.flotilla("status", "-o", "json", "--kubeconfig", lab.kubeconfig, env=elsewhere).stdout)
    assert report["totals"] == {"applications": 2, "shards": 1, "sync": {"Synced": 2}, "health": {"Healthy": 2}}
    assert report["applications"][0]["name"] == f"{lab.ns}/app-0"
    assert "did you mean app-0?" in failure(lab, ["explain", "ap-0"])
    assert "nowhere" in failure(lab, ["status"], "--context", "nowhere")

    records = [json.loads(line) for line in shard.output().splitlines()]
    assert all(record["shard"] == "a" and {"time", "level", "msg"} <= set(record) for record in records)
    assert any(r.get("application") == f"{lab.ns}/app-0" and "succeeded" in r["msg"] for r in records)
    assert (http_get(shard.metrics_port, "/healthz"), http_get(shard.metrics_port, "/readyz")) == ("ok\n", "ok\n")


def unreadiness(shard):
    try:
        return None if http_get(shard.metrics_port, "/readyz") else "no answer"
    except urllib.error.HTTPError as refusal:
        return f"{refusal.code} {refusal.read().decode()}"


def test_a_shard_that_cannot_renew_is_alive_but_not_ready(lab):
    token = lab.service_account("brief", "cluster-admin")
    shard = lab.up("--lease-duration", "3s", env=lab.env_for(token=token))
    lab.wait("ready", lambda: shard.has_metrics() and not unreadiness(shard))
    lab.delete("clusterrolebindings", lab.unique("lab-brief"))
    lab.wait("not ready", lambda: re.match("503 .*needs the Role", unreadiness(shard) or ""))
    assert http_get(shard.metrics_port, "/healthz") == "ok\n"
    assert re.search(r'^time=\S+ level=error shard=up msg=".*needs the Role', shard.output(), re.MULTILINE)
    shard.kill()


@pytest.mark.parametrize("command", CLUSTER_COMMANDS, ids=lambda command: command[0])
def test_one_line_names_the_cause_and_the_cure(lab, command):
    line = failure(lab, command, env={"KUBECONFIG": str(lab.dir / "absent")})
    assert "kubeconfig" in line and "--kubeconfig" in line

    server = f"https://127.0.0.1:{free_port()}"
    line = failure(lab, command, "--server", server)
    assert server.removeprefix("https://") in line and "check that the cluster is up" in line

    line = failure(lab, command, env=lab.env_for(token=lab.service_account("nobody")))
    assert "forbidden" in line and "grant" in line
    assert "log in again" in failure(lab, command, env=lab.env_for(token="expired"))

    class WithoutCrds(http.server.BaseHTTPRequestHandler):
        """Removing the real ones would break every other test. An API server has only this to say of them."""

        def do_GET(self):
            known = "/apis/argoproj.io" not in self.path and "watch=" not in self.path
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write(json.dumps(lab.api.get(self.path)).encode() if known else b"404 page not found\n")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), WithoutCrds) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            line = failure(lab, command, "--server", f"http://127.0.0.1:{front.server_port}")
        finally:
            front.shutdown()
    assert "has no CRD for app" in line and "kubectl apply" in line


def test_without_helm(lab):
    chart = {"chart/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0\n", "chart/templates/a.yaml": config_map("a")}
    for name, text in chart.items():
        (lab.dir / name).parent.mkdir(exist_ok=True)
        (lab.dir / name).write_text(text)
    (lab.dir / "bin").mkdir()
    (lab.dir / "bin/git").symlink_to(tool("git"))
    bare, cure = {"PATH": str(lab.dir / "bin")}, "helm is not installed: it is not on PATH; install it"
    assert cure in failure(lab, ["render", lab.dir / "chart"], env=bare)

    repo = lab.repo()
    repo.commit(chart | {"plain/b.yaml": config_map("b")})
    lab.app("chart", repo, "chart")
    lab.app("plain", repo, "plain")
    lab.up(env=bare)
    lab.wait_settled("plain")
    lab.wait("the cure", lambda: cure in lab.flotilla("explain", "chart").stdout.splitlines()[0])
