"""Applications that use plugins: through our sidecar in a stock Argo CD, and in `flotilla up`."""

import pytest

from lab import ARGOCD, FLOTILLA, config_map, dig, free_port, wait_for
from lab.cmp import Journal, touch_memory
from lab.kubelet_exec import ExecutingKubelet

pytestmark = pytest.mark.steady_apis

APPS = [f"dev-{n}" for n in range(7)]
# What docs/fix-plugin-ooms.md asks of a stock repo-server.
NEVER_PAUSE = {"ARGOCD_PAUSE_GEN_AFTER_FAILED_ATTEMPTS": "0"}


@pytest.fixture
def journal(lab):
    journal = Journal(lab.dir)
    yield journal
    journal.release()


def start_stock(lab, spec, *flags, timeout=60):
    port = free_port()
    sidecar = lab.cmp_server(FLOTILLA, "slow", spec, "--metrics-address", "127.0.0.1", "--metrics-port", port, *flags)
    sidecar.metrics_port = port
    lab.repo_server(ARGOCD, "--parallelismlimit", 1, env=NEVER_PAUSE)
    polls = ["--app-resync", 2 * timeout, "--app-resync-jitter", 0]
    lab.controller(ARGOCD, "--repo-server-timeout-seconds", timeout, *polls)
    return sidecar


def start_up(lab, spec, *flags):
    return lab.up("--plugin-dir", lab.plugin_dir("slow", spec), *flags)


def wait_metric(process, name, reached):
    def check():
        try:
            return process.metric(f"flotilla_plugin_{name}") >= reached
        except OSError:
            return False

    process.wait_until(check)


def instance(**parameters):
    return {"plugin": {"name": "slow", "parameters": [{"name": k, "string": v} for k, v in parameters.items()]}}


@pytest.mark.parametrize("start", [start_stock, start_up])
def test_seven_applications_render_one_at_a_time(lab, journal, start):
    repo = lab.repo()
    repo.commit({f"{app}/input.txt": app for app in [*APPS, "found"]} | {"plain/a.yaml": config_map("plain")})
    for app in APPS:
        lab.app(app, repo, app, source=instance())
    queue = start(lab, journal.plugin(discover={"fileName": "input.txt"}), "--parallelismlimit", 1)
    wait_metric(queue, "queue_depth", 6)

    lab.app("plain", repo, "plain")
    lab.app("found", repo, "found")
    lab.wait_settled("plain")
    wait_metric(queue, "queue_depth", 7)
    assert not any(lab.conditions(app) for app in APPS)

    journal.release()
    for app in [*APPS, "found"]:
        lab.wait_settled(app)
    assert (journal.peak(), sorted(journal.started())) == (1, [*APPS, "found"])
    assert lab.get("configmaps", "found")

    lab.refresh("dev-0", "hard")
    wait_for("a new run", lambda: journal.started().count("dev-0") == 2)


def test_callers_that_time_out_again_and_again_cost_no_runs(lab, journal):
    repo = lab.repo()
    repo.commit({f"{app}/input.txt": app for app in APPS[:3]})
    for app in APPS[:3]:
        lab.app(app, repo, app, source=instance())
    sidecar = start_stock(lab, journal.plugin(), "--parallelismlimit", 1, timeout=1)
    wait_metric(sidecar, "shared_calls_total", 3 * 5)
    journal.release()
    for app in APPS[:3]:
        lab.wait_settled(app)
    assert (journal.peak(), sorted(journal.started())) == (1, APPS[:3])


def test_a_new_commit_takes_the_place_of_a_waiting_one(lab, journal):
    repo = lab.repo()
    repo.commit({"a/input.txt": "1", "b/input.txt": "1"})
    up = start_up(lab, journal.plugin(), "--parallelismlimit", 1)
    lab.app("a", repo, "a", source=instance())
    wait_for("a running", journal.started)
    lab.app("b", repo, "b", source=instance())
    wait_metric(up, "queue_depth", 1)
    newer = repo.commit({"b/input.txt": "2"})
    lab.refresh("b")
    wait_for("superseded", lambda: up.metric("flotilla_plugin_runs_total", result="superseded"))
    journal.release()
    lab.wait_settled("b", newer)
    assert [line[3] for line in journal.lines("start") if line[1] == "b"] == [newer]


def test_a_killed_run_shows_its_error_and_prunes_nothing(lab, journal):
    repo = lab.repo()
    repo.commit({"a/input.txt": "1"})
    start_up(lab, journal.plugin(f"[ ! -e greedy ] || {touch_memory(300, 600)}", resources={"memory_limit": "512Mi"}))
    lab.app("a", repo, "a", source=instance(memory_limit="100Mi"))
    lab.wait_settled("a")
    repo.commit({"a/greedy": ""})
    lab.refresh("a")
    error = lab.wait("the error", lambda: lab.conditions("a").get("ComparisonError"))
    assert "memory limit of 100Mi" in error and "parameter memory_limit" in error
    assert lab.get("configmaps", "a")


@pytest.mark.parametrize("start", [start_stock, start_up])
def test_an_application_renders_in_a_job_of_its_size(lab, journal, start):
    namespace = lab.namespace("jobs")
    kubelet = ExecutingKubelet(lab, namespace)
    repo = lab.repo()
    repo.commit({"a/input.txt": "1"})
    lab.app("a", repo, "a", source=instance(memory_limit="100Mi"))
    job = {"image": "plugin.example/slow:1", "podLabels": {"lab/bystander": "yes"}}
    start(lab, journal.plugin("test -e input.txt", job=job), "--job-namespace", namespace)
    lab.wait_settled("a")
    kubelet.close()
    (run,) = kubelet.runs
    amounts = {"memory": "100Mi"}
    assert dig(run.pod, "spec.containers.0.resources") == {"requests": amounts, "limits": amounts}
    assert lab.get("configmaps", "a")
