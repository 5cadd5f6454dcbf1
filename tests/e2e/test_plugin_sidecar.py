"""flotilla cmp-server, called as a stock repo-server calls it. No cluster."""

import os
import signal

import pytest

from lab import ARGOCD, FLOTILLA, flotilla_binary, free_port, wait_for
from lab.cmp import PRINT_CONFIG_MAP, Journal, PluginClient, archive, is_alive, touch_memory


class Sidecar(PluginClient):
    def __init__(self, workbench, spec, *flags, env=None):
        port = free_port()
        metrics = ["--metrics-address", "127.0.0.1", "--metrics-port", port]
        self.process = workbench.cmp_server(FLOTILLA, "p", spec, *metrics, *flags, env=env)
        self.process.metrics_port = port
        self.work = workbench.dir / "cmp-p"
        super().__init__(workbench.dir / "plugins/p.sock")

    def wait_metric(self, name, value, **labels):
        wait_for(f"{name} = {value}", lambda: self.process.metric(f"flotilla_plugin_{name}", **labels) == value)

    def queue(self, app, **options):
        """Call, and wait until the run is in the queue."""
        depth = self.process.metric("flotilla_plugin_queue_depth")
        call = self.generate(app, **options)
        self.wait_metric("queue_depth", depth + 1)
        return call

    def leftovers(self):
        return list(self.work.glob("flotilla-plugins-*/*"))


@pytest.fixture
def journal(workbench):
    journal = Journal(workbench.dir)
    yield journal
    journal.release()


def shell(script, **spec):
    return {"generate": {"command": ["sh", "-c"], "args": [script]}} | spec


def names(call):
    return [manifest["metadata"]["name"] for manifest in call.manifests()]


def occupy(sidecar, journal, app="first"):
    call = sidecar.generate(app)
    wait_for(f"{app} running", lambda: app in journal.started())
    return call


@pytest.mark.parametrize("flags, resources, peak", [(["--parallelismlimit", 1], {}, 1), ([], {"parallelism": 2}, 2)])
def test_runs_keep_to_the_limit(workbench, journal, flags, resources, peak):
    sidecar = Sidecar(workbench, journal.plugin(resources=resources | {"memory_limit": "64Mi"}), *flags)
    calls = {f"app-{n}": sidecar.generate(f"app-{n}") for n in range(7)}
    sidecar.wait_metric("queue_depth", 7 - peak)
    wait_for("the first runs", lambda: len(journal.started()) == peak)
    journal.release()
    assert [names(call) for call in calls.values()] == [[app] for app in calls]
    assert (journal.peak(), len(journal.started())) == (peak, 7)
    assert sidecar.process.metric("flotilla_plugin_wait_seconds_count") == 7
    wait_for("nothing left", lambda: not sidecar.leftovers())


def test_the_budget_admits_two_at_a_time(workbench, journal):
    work = f"{journal.hold}; {touch_memory(200, 0.1)}"
    sidecar = Sidecar(workbench, journal.plugin(work, resources={"memory_limit": "256Mi"}), "--memory-budget", "600Mi")
    calls = [sidecar.generate(f"app-{n}") for n in range(10)]
    sidecar.wait_metric("queue_depth", 8)
    sidecar.wait_metric("memory_admitted_bytes", 512 << 20)
    wait_for("two runs", lambda: len(journal.started()) == 2)
    journal.release()
    assert all(call.manifests() for call in calls)
    assert journal.peak() == 2


def test_a_run_over_its_limit_is_killed_alone(workbench, journal):
    work = f"if [ $ARGOCD_APP_NAME = greedy ]; then (setsid {touch_memory(300, 600)} >&2 &); fi; {journal.hold}"
    sidecar = Sidecar(workbench, journal.plugin(work, resources={"memory_limit": "256Mi"}), "--memory-budget", "600Mi")
    neighbour = occupy(sidecar, journal, "neighbour")
    error = sidecar.generate("greedy", memory_limit="100Mi").error()
    assert "over its memory limit of 100Mi" in error and "parameter memory_limit" in error
    assert 100 < int(error.split("a peak of ")[1].split("Mi")[0]) < 330
    journal.release("neighbour")
    assert names(neighbour) == ["neighbour"]
    assert sidecar.process.metric("flotilla_plugin_kills_total", reason="memory") == 1


def test_pages_that_forks_share_count_once(workbench):
    forks = 'import os, time; held = b"x" * (60 << 20); os.fork(); os.fork(); time.sleep(0.5)'
    spec = shell(f"/usr/bin/python3 -Sc '{forks}'; {PRINT_CONFIG_MAP}", resources={"memory_limit": "128Mi"})
    assert names(Sidecar(workbench, spec).generate("a")) == ["a"]


def test_without_a_limit_it_admits_by_earlier_peaks(workbench, journal):
    sidecar = Sidecar(
        workbench, journal.plugin(f"{touch_memory(100, 0.4)}; {journal.hold}"), "--memory-budget", "300Mi"
    )
    first = occupy(sidecar, journal)
    calls = [sidecar.queue(f"app-{n}") for n in range(3)]
    journal.release("first")
    assert first.manifests()
    wait_for("two more runs", lambda: len(journal.started()) == 3)
    sidecar.wait_metric("queue_depth", 1)
    journal.release()
    assert all(call.manifests() for call in calls)
    assert journal.peak() == 2


def test_a_run_counts_until_its_daemon_is_gone(workbench, journal):
    pid_file = workbench.dir / "daemon"
    work = f"""if [ -e {pid_file} ]; then [ ! -e /proc/$(cat {pid_file}) ] || exit 9; else
    (env -i setsid sh -c 'trap "" TERM; echo $$ > {pid_file}; exec sleep 600' >/dev/null 2>&1 &)
    until [ -s {pid_file} ]; do sleep 0.02; done; fi"""
    sidecar = Sidecar(workbench, journal.plugin(work), "--parallelismlimit", 1)
    calls = [sidecar.generate("a"), sidecar.generate("b")]
    assert [names(call) for call in calls] == [["a"], ["b"]]


def test_output_of_a_background_process_is_not_lost(workbench):
    sidecar = Sidecar(workbench, shell(f"(sleep 0.3; {PRINT_CONFIG_MAP}) &"))
    assert names(sidecar.generate("late")) == ["late"]


def test_a_run_outlives_its_callers_and_is_shared(workbench, journal):
    sidecar = Sidecar(workbench, journal.plugin(), "--parallelismlimit", 1)
    first = occupy(sidecar, journal)
    sidecar.queue("patient").future.cancel()
    twin = sidecar.generate("first", env={"ARGOCD_GIT_ASKPASS_NONCE": "another"})
    sidecar.wait_metric("shared_calls_total", 1)
    journal.release()
    assert names(first) == names(twin) == ["first"]
    sidecar.wait_metric("runs_total", 2)
    assert names(sidecar.generate("patient")) == ["patient"]
    assert journal.started() == ["first", "patient"]

    # A result answers once, and never for other content.
    assert sidecar.generate("patient").manifests()
    assert journal.started() == ["first", "patient", "patient"]


@pytest.mark.parametrize("difference", [{"fresh": True}, {"source": archive({"input": "other"})}, {"a": "b"}])
def test_a_kept_result_does_not_answer_another_question(workbench, journal, difference):
    sidecar = Sidecar(workbench, journal.plugin())
    call = occupy(sidecar, journal)
    call.future.cancel()
    wait_for("the caller gone", lambda: not list(sidecar.work.glob("*/upload-*")))
    journal.release()
    sidecar.wait_metric("runs_total", 1)
    assert sidecar.generate("first", **difference).manifests()
    assert journal.started() == ["first", "first"]


def test_projects_take_turns_and_an_outdated_run_leaves(workbench, journal):
    sidecar = Sidecar(workbench, journal.plugin(), "--parallelismlimit", 1)
    calls = [occupy(sidecar, journal)]
    outdated = sidecar.queue("busy-1")
    calls += [sidecar.queue("busy-2"), sidecar.queue("quiet", env={"ARGOCD_APP_PROJECT_NAME": "other"})]
    calls.append(sidecar.generate("busy-1", env={"ARGOCD_APP_REVISION": "2" * 40}))
    assert "left the queue" in outdated.error()
    journal.release()
    assert all(call.manifests() for call in calls)
    assert journal.started() == ["first", "quiet", "busy-1", "busy-2"]
    assert journal.lines("start")[2][3] == "2" * 40


def test_the_timeout_counts_running_time_only(workbench, journal):
    work = "[ $ARGOCD_APP_NAME = waiter ] || { echo stuck here >&2; sleep 600; }"
    sidecar = Sidecar(workbench, journal.plugin(work, resources={"timeout": "1500ms", "parallelism": 1}))
    hung = [occupy(sidecar, journal), sidecar.generate("second")]
    wait_for("second arrived", lambda: sidecar.process.metric("flotilla_plugin_queue_depth") or journal.started()[1:])
    assert names(sidecar.generate("waiter")) == ["waiter"]
    for call in hung:
        assert "timed out after running for 1.5s" in call.error() and call.error().endswith("stuck here")
    assert not any(map(is_alive, journal.pids()))


def test_a_failure_is_not_retried_at_once_but_for_a_hard_refresh(workbench, journal):
    sidecar = Sidecar(workbench, journal.plugin("echo broken >&2; exit 3"))
    errors = {sidecar.generate("a").error() for _ in range(6)}
    assert len(errors) == 1 and errors.pop().endswith("failed exit status 3: broken")
    runs = len(journal.started())
    assert runs < 4
    sidecar.generate("a", fresh=True).error()
    assert len(journal.started()) == runs + 1


def test_a_bad_run_fails_alone(workbench):
    faults = {
        "kill -SEGV $$": "signal 11",
        "exec yes": "more than 100Mi of output",
        "echo hello": 'is not manifests: line 1: "hello" is not a Kubernetes object; stderr: the end',
        "echo 'a: b'": "has no kind",
        "echo 'kind: [x'": "is not manifests",
        "head -c 3000000 /dev/zero | tr '\\0' e >&2; echo last words >&2; exit 1": "eeelast words",
        "kill -9 $PPID; exec sleep 600": "the process that supervised the run ended",
    }
    sidecar = Sidecar(workbench, shell(f'echo $$ > {workbench.dir}/pid; echo the end >&2; eval "$SCRIPT"'))
    for script, message in faults.items():
        error = sidecar.generate("a", env={"SCRIPT": script}).error()
        assert message in error and len(error) < 5000, script
        assert not is_alive(int((workbench.dir / "pid").read_text()))
    assert names(sidecar.generate("a", env={"SCRIPT": PRINT_CONFIG_MAP})) == ["a"]
    wait_for("nothing left", lambda: not sidecar.leftovers())


def test_bad_limits_and_archives_are_refused_before_any_run(workbench, journal):
    resources = {"memory_limit": "128Mi", "min_memory_limit": "64Mi", "max_memory_limit": "4Gi"}
    sidecar = Sidecar(workbench, journal.plugin("true", resources=resources), "--memory-budget", "1Gi")
    for value, advice in {
        "100MB": "write 100Mi",
        "32Mi": "64Mi or more",
        "2Gi": "whole memory budget: use 1Gi",
    }.items():
        error = sidecar.generate("a", memory_limit=value).error()
        assert "parameter memory_limit" in error and value in error and advice in error
    good = archive({"a": "b" * 100000})
    assert "checksum" in sidecar.call("GenerateManifest", good, checksum="0" * 64).error()
    assert "illegal appPath" in sidecar.call("GenerateManifest", good, path="../..").error()
    assert "app path does not exist" in sidecar.call("GenerateManifest", good, path="missing").error()
    assert "damaged" in sidecar.generate("a", good[: len(good) // 2]).error()
    assert "illegal filepath in archive" in sidecar.generate("a", archive({"../outside": "x"})).error()
    assert "illegal filepath in symlink" in sidecar.generate("a", archive({"a": ""}, {"up": "../../.."})).error()
    assert not journal.started()
    wait_for("nothing left", lambda: not sidecar.leftovers())


def test_discovery_and_parameters_do_not_wait_behind_renders(workbench, journal):
    spec = journal.plugin(
        discover={"find": {"command": ["sh", "-c", "ls | grep mine || true"]}},
        parameters={"static": [{"name": "fixed"}], "dynamic": {"command": ["echo", '[{"name": "found"}]']}},
        resources={"memory_limit": "0.5Gi", "parallelism": 1},
    )
    sidecar = Sidecar(workbench, spec)
    calls = [occupy(sidecar, journal), sidecar.queue("second")]
    assert sidecar.matches(archive({"mine": ""})) and not sidecar.matches(archive({"other": ""}))
    assert sidecar.parameters() == [("found", ""), ("fixed", ""), ("memory_limit", "512Mi"), ("cpu_limit", "")]
    journal.release()
    assert all(call.manifests() for call in calls)


@pytest.mark.parametrize("whole_run", [False, True], ids=["server", "server and worker"])
def test_nothing_is_left_after_kill_and_restart(workbench, journal, whole_run):
    spec = journal.plugin(f"mktemp; {journal.hold}")
    sidecar = Sidecar(workbench, spec, "--parallelismlimit", 1)
    occupy(sidecar, journal)
    sidecar.queue("waiting")
    (pid,) = journal.pids()
    if whole_run:
        sidecar.process.freeze()
        with open(f"/proc/{pid}/stat") as stat:
            os.kill(int(stat.read().rpartition(")")[2].split()[1]), signal.SIGKILL)
    sidecar.process.kill()
    if not whole_run:
        wait_for("the run killed", lambda: not is_alive(pid))
    restarted = Sidecar(workbench, spec)
    assert not is_alive(pid) and not restarted.leftovers()
    assert restarted.process.stop() == 0
    assert [path.name for path in restarted.work.iterdir()] == ["plugin.yaml"]
    assert not list((workbench.dir / "tmp").iterdir())


def test_the_entry_point_name_selects_it(workbench):
    link = workbench.dir / "argocd-cmp-server"
    link.symlink_to(flotilla_binary())
    config = workbench.plugin_dir("p", shell(PRINT_CONFIG_MAP, version="v2"))
    process = workbench.start("link", [link, "--config-dir-path", config], {"ARGOCD_BINARY_NAME": ""})
    process.under_test = True
    process.wait_until((workbench.dir / "plugins/p-v2.sock").exists)
    assert names(PluginClient(workbench.dir / "plugins/p-v2.sock").generate("a")) == ["a"]


def both_engines(workbench, spec):
    for engine in (ARGOCD, FLOTILLA):
        workbench.cmp_server(engine, engine, spec, env={"OF_THE_SIDECAR": "yes"})
    return [PluginClient(workbench.dir / f"plugins/{engine}.sock") for engine in (ARGOCD, FLOTILLA)]


@pytest.mark.parametrize(
    "discover", [{"fileName": "./*/m?.yaml"}, {"fileName": "../shared/*"}, {"find": {"glob": "**/m*.yaml"}}]
)
def test_discovery_agrees_with_argo_cd(workbench, discover):
    argo, ours = both_engines(workbench, shell("true", discover=discover))
    verdicts = set()
    for name in (
        "app/m1.yaml",
        "app/a/m1.yaml",
        "app/.a/m1.yaml",
        "app/a/b/m1.yaml",
        "app/a/m12.yaml",
        "shared/m1.yaml",
    ):
        source = archive({"app/keep": "", name: ""})
        verdicts.add(verdict := argo.matches(source, "app"))
        assert ours.matches(source, "app") == verdict, name
    assert verdicts == {True, False}


@pytest.mark.parametrize("preserve", [False, True])
def test_generation_agrees_with_argo_cd(workbench, preserve):
    script = """cat <<END
---
kind: ConfigMap
apiVersion: v1
data: {init: $(cat made), mode: "$(stat -c %a run.sh)", env: "$OF_THE_SIDECAR $OF_THE_CALL", link: $(cat link), n: 0644}
---
---
{"kind": "List", "apiVersion": "v1", "items": [{"kind": "Secret", "apiVersion": "v1"}]}
END"""
    init = {"command": ["sh", "-c", "echo dropped; echo ran > made"]}
    argo, ours = both_engines(workbench, shell(script, init=init, preserveFileMode=preserve))
    source = archive({"app/run.sh": "#!/bin/sh", "above": "target"}, {"app/link": "../above"})
    results = [client.call("GenerateManifest", source, {"OF_THE_CALL": "too"}, "app") for client in (argo, ours)]
    assert results[1].manifests() == results[0].manifests()
    assert results[1].manifests()[0]["data"]["mode"] == ("755" if preserve else "644")
