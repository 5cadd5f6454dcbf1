"""A newer commit takes over from an automated sync that is stuck."""

from ordering import HOOK, NO_WAVE_DELAY, WAVE, let_pods_run, refreshed, value, wait_for_message

from lab import config_map, deployment, dig, job, manifest

LATER = config_map("later", {WAVE: "1"}, v=1)
RETRY_IN_AN_HOUR = {
    "automated": {"prune": True},
    "retry": {"limit": 5, "backoff": {"duration": "1h", "maxDuration": "1h"}},
}
REFUSED = manifest("v1", "ConfigMap", "a", data={"not a key": "1"})


def start(lab, files, **spec):
    repo = lab.repo()
    revision = repo.commit(files)
    lab.app("a", repo, "app", **spec)
    lab.up(env=NO_WAVE_DELAY)
    return repo, revision


def assert_goes_on(lab, revision):
    state = refreshed(lab, "a")["status"]["operationState"]
    assert (state["phase"], state["syncResult"]["revision"]) == ("Running", revision)


def history(lab):
    return [entry["revision"] for entry in lab.status("a", "history", [])]


def test_a_fix_does_not_wait_for_the_next_retry(lab):
    repo, broken = start(lab, {"app/a.yaml": REFUSED}, syncPolicy=RETRY_IN_AN_HOUR)
    states = []
    lab.follow(lab.path("applications"), lambda _, app: states.append(dig(app, "status.operationState", {})))
    wait_for_message(lab, "a", "Retrying")
    repo.commit({"elsewhere.txt": "1"})
    assert_goes_on(lab, broken)
    fixed = repo.commit({"app/a.yaml": config_map("a", v=1)})
    lab.refresh("a")
    lab.wait_settled("a", fixed)
    assert history(lab) == [fixed]
    lab.wait(
        "its end", lambda: any(s.get("phase") == "Failed" and f"Overtaken by {fixed}" in s["message"] for s in states)
    )


def test_a_fixed_hook_runs_although_no_object_differs(lab):
    policy = {"argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}
    files = {
        "app/a.yaml": config_map("a"),
        "app/before.yaml": job("before", {HOOK: "PreSync"} | policy),
        "app/check.yaml": job("check", {HOOK: "PostSync"}, fate="fail"),
    }
    repo, _ = start(lab, files, syncPolicy=RETRY_IN_AN_HOUR)
    wait_for_message(lab, "a", "Retrying")
    fixed = repo.commit({"app/check.yaml": job("check", {HOOK: "PostSync"}), "b/b.yaml": config_map("b")})
    lab.app("b", repo, "b", metadata={"annotations": {"flotilla/depends-on": "a"}})
    lab.wait_settled("b")
    assert history(lab) == [fixed]
    # Between the two syncs it is Synced and Healthy, which is not enough for what depends on it.
    created = [e.name for e in lab.writes() if e.resource in ("jobs", "configmaps") and e.verb == "create"]
    assert created == ["before", "a", "check", "before", "check", "b"]


def test_steady_commits_overtake_a_rollout_once_and_let_the_later_waves_run(lab):
    def web(release):
        return {"app/web.yaml": deployment("web", image=f"web:{release}", fate="wait")}

    repo, first = start(lab, web(1) | {"app/later.yaml": LATER, "app/beside.yaml": config_map("beside", v=1)})
    wait_for_message(lab, "a", "healthy state of apps/Deployment/web")
    repo.commit({"app/beside.yaml": config_map("beside", v=2)})
    assert_goes_on(lab, first)

    second = repo.commit(web(2))
    lab.refresh("a")
    lab.wait("the second commit", lambda: value(lab, "beside") == "2")
    wait_for_message(lab, "a", "healthy state of apps/Deployment/web")
    # As after many such commits, so that the time which this sync gets is longer than any run of the test.
    info = lab.status("a", "operationState.operation.info")
    assert info == [{"name": "Rollouts overtaken", "value": "1"}]
    patient = {"operation": {"info": [info[0] | {"value": "9"}]}}
    lab.patch("applications", "a", {"status": {"operationState": patient}})
    repo.commit(web(3))
    assert_goes_on(lab, second)
    lab.wait("its Pod", lambda: any(dig(p, "spec.containers.0.image") == "web:2" for p in lab.items("pods")))
    let_pods_run(lab, "web")
    lab.wait("the later wave", lambda: history(lab) == [second])
    assert value(lab, "later") == "1"


def test_any_change_overtakes_a_sync_with_a_degraded_object(lab):
    pod = {"containers": [{"name": "main", "image": "i:1"}]}
    crashing = manifest("v1", "Pod", "crashing", {"lab/pod": "fail"}, spec=pod, metadata={"labels": {"app": "c"}})
    files = {"app/pod.yaml": crashing, "app/web.yaml": deployment("web", fate="wait"), "app/later.yaml": LATER}
    repo, _ = start(lab, files)
    lab.wait(
        "the Pod's failure",
        lambda: any(r["hookPhase"] == "Failed" for r in lab.status("a", "operationState.syncResult.resources", [])),
    )
    repo.commit({"app/settings.yaml": config_map("settings", v=1)})
    lab.refresh("a")
    lab.wait("the new settings", lambda: value(lab, "settings") == "1")


def test_a_running_hook_is_never_cut_short(lab):
    files = {
        "app/hook.yaml": job("migrate", {HOOK: "Sync"}, fate="wait"),
        "app/web.yaml": deployment("web", fate="wait"),
        "app/later.yaml": LATER,
    }
    repo, first = start(lab, files)
    wait_for_message(lab, "a", "completion of hook")
    fixed = repo.commit({"app/web.yaml": deployment("web"), "app/hook.yaml": None})
    assert_goes_on(lab, first)
    assert not lab.get("jobs", "migrate")["metadata"].get("deletionTimestamp")
    let_pods_run(lab, "migrate")
    lab.wait_settled("a", fixed)
    assert history(lab) == [fixed]
