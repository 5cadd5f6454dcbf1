"""The harness itself: other tests rely on it to notice faults and to play the kubelet."""

import pytest

from lab import config_map, deployment, dig, job, wait_for


def test_pods_meet_the_fate_that_they_ask_for(lab):
    lab.create("deployments", deployment("web"))
    for fate in ("ok", "fail", "wait"):
        lab.create("jobs", job(fate, fate=fate))

    def status(resource, name, field):
        return dig(lab.get(resource, name), f"status.{field}")

    wait_for(
        "outcomes",
        lambda: (
            status("deployments", "web", "availableReplicas")
            and status("jobs", "ok", "succeeded")
            and status("jobs", "fail", "failed")
            and status("jobs", "wait", "active")
        ),
    )
    assert not status("jobs", "wait", "succeeded")
    waiting = next(pod for pod in lab.items("pods") if pod["metadata"]["labels"]["app"] == "wait")
    lab.patch("pods", waiting["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})
    wait_for("the released Job", lambda: status("jobs", "wait", "succeeded"))


def test_the_audit_log_shows_this_labs_engines_only(lab, other_lab):
    lab.create("configmaps", config_map("by-admin"))
    other_lab.run("kubectl", "create", "--validate=false", "-f", "-", stdin=config_map("by-other"))
    lab.run("kubectl", "create", "--validate=false", "-f", "-", stdin=config_map("by-engine"))
    assert [(e.verb, e.name) for e in wait_for("audit", lab.writes)] == [("create", "by-engine")]


@pytest.mark.parametrize(
    "script, fault",
    [
        ("kill -SEGV $$", "died of SIGSEGV"),
        ("echo '==1==ERROR: LeakSanitizer: detected memory leaks'", "LeakSanitizer"),
        ("echo 'src/a.c:1:2: runtime error: signed integer overflow'", "signed integer overflow"),
    ],
)
def test_crashes_and_sanitizer_reports_are_faults(workbench, script, fault):
    process = workbench.start("victim", ["sh", "-c", script])
    process.wait()
    assert fault in process.fault()
