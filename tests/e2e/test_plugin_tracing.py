"""`inputs: traced`: a plugin runs again only when that could give another result. No cluster."""

import json
import os
import random
import time

import pytest
from render_client import start_fixture  # noqa: F401
from test_plugin_sidecar import Sidecar, journal, occupy  # noqa: F401

from lab import ARGOCD, FLOTILLA, wait_for
from lab.cmp import archive
from lab.grpc import call

NAMED = {"plugin": {"name": "p"}}


def plugin(workbench, script, **spec):
    """It prints what the script does inside a ConfigMap, and notes each run."""
    run = f'echo $ARGOCD_APP_NAME >> {workbench.dir}/runs; seen=$({{ {script}\n}} 2>&1 | tr -c "A-Za-z0-9./=+-" _)'
    report = (
        """echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"seen": "'$seen'"}}'"""
    )
    (workbench.dir / "runs").touch()
    return {"inputs": "traced", "generate": {"command": ["sh", "-c", f"{run}; {report}"]}} | spec


def take_runs(workbench):
    names = (workbench.dir / "runs").read_text().split()
    (workbench.dir / "runs").write_text("")
    return sorted(names)


def start_traced(workbench, start, script, **settings):
    return start(pluginDir=str(workbench.plugin_dir("p", plugin(workbench, script))), **settings)


def test_what_makes_it_run_again_and_how_it_says_so(workbench, start):
    repo, renderer = workbench.repo(), start_traced(workbench, start, "cat input ../shared")
    repo.commit({"app/input": "1", "shared": "1", "README": "1", "other/x": "1"})
    (repo.path / "link").symlink_to("shared")
    repo.commit({})
    renderer.render(repo, "app", NAMED)

    def after(files, **request):
        take_runs(workbench)
        repo.commit(files)
        answer = renderer.render(repo, "app", NAMED, **request)
        assert answer["cached"] == (not take_runs(workbench))
        return answer["reason"]

    unchanged = "nothing that the plugin read has changed"
    assert after({"README": "longer"}) == unchanged
    assert after({"shared": "2"}) == "shared changed"
    assert after({"other/x": "2"}) == unchanged
    assert after({"other/y": "1"}) == "other/y was added"
    assert after({"other/x": None}) == "other/x was removed"
    assert after({"README": ""}).startswith("README changed")
    (repo.path / "README").chmod(0o755)
    assert after({}).startswith("README changed")
    (repo.path / "link").unlink()
    (repo.path / "link").symlink_to("README")
    assert after({}) == "link changed"
    assert after({}, no_cache=True) == "hard refresh"
    assert after({}) == unchanged
    assert after({}, kube_version="v1.33.0") == "the cluster's version or APIs changed"
    take_runs(workbench)
    renderer.render(repo, "app", {"plugin": {"name": "p", "parameters": [{"name": "a", "string": "b"}]}})
    assert take_runs(workbench) == ["app"]


@pytest.mark.parametrize(
    "script, cause",
    [
        ("git log -1 --format=%s", "read .git"),
        ("echo $ARGOCD_APP_REVISION_SHORT", "printed the revision"),
        ("echo x$ARGOCD_APP_REVISION | base64", "printed the revision"),
        ("sha1sum < $FLOTILLA_REVISION_FILE", "read $FLOTILLA_REVISION_FILE"),
        # The supervisor is stopped meanwhile, so the kernel's queue of events overflows.
        (
            "kill -STOP $PPID; n=$(cat /proc/sys/fs/inotify/max_queued_events); "
            "while [ $((n -= 1)) -ge 0 ]; do : < input; : < ../README; done; kill -CONT $PPID",
            "could not be traced",
        ),
    ],
    ids=["git", "revision", "base64", "declared", "blind"],
)
def test_a_result_that_may_depend_on_the_commit_is_not_reused(workbench, start, script, cause):
    repo, renderer = workbench.repo(), start_traced(workbench, start, script)
    for files in ({"app/input": "1", "README": "1"}, {}):
        repo.commit(files)
        answer = renderer.render(repo, "app", NAMED)
    assert cause in answer["reason"] and take_runs(workbench) == ["app", "app"]


def test_a_trial_is_not_kept_and_results_tell_which_files_they_read(workbench, start):
    repo, renderer = workbench.repo(), start_traced(workbench, start, "cat input /proc/sys/kernel/random/uuid")
    repo.commit({"app/input": "1", "README": "1"})
    first = renderer.render(repo, "app", NAMED)
    trial = renderer.render(repo, "app", NAMED, no_cache=True, trial=True)
    assert trial["text"] != first["text"] and trial["files"] == first["files"] != ""
    for files in (None, {"README": "2"}):
        if files:
            repo.commit(files)
        again = renderer.render(repo, "app", NAMED)
        assert (again["text"], again["files"]) == (first["text"], first["files"])
    repo.commit({"app/input": "2"})
    assert renderer.render(repo, "app", NAMED)["files"] not in ("", first["files"])


@pytest.mark.parametrize("kind, counts", [("ConfigMap", True), ("Secret", False)])
def test_a_new_path_counts_among_the_files_unless_a_password_is_at_stake(workbench, start, kind, counts):
    spec = json.loads(json.dumps(plugin(workbench, "cat input")).replace("ConfigMap", kind))
    repo, renderer = workbench.repo(), start(pluginDir=str(workbench.plugin_dir("p", spec)))
    digests = set()
    for files in ({"app/input": "1"}, {"unrelated": "1"}):
        repo.commit(files)
        digests.add(renderer.render(repo, "app", NAMED)["files"])
    assert len(digests) == 1 + counts


def test_reuse_does_not_prolong_the_life_of_a_result(workbench, start):
    repo, renderer = workbench.repo(), start_traced(workbench, start, "cat input", cacheExpirationMs=1500)
    repo.commit({"app/input": "1"})
    renderer.render(repo, "app", NAMED)
    expired = time.monotonic() + 1.6
    time.sleep(0.8)
    repo.commit({})
    renderer.render(repo, "app", NAMED)
    wait_for("its expiry", lambda: time.monotonic() > expired)
    renderer.render(repo, "app", NAMED)
    assert take_runs(workbench) == ["app", "app"]


def test_tracing_is_suggested_when_runs_keep_giving_the_same_output(workbench, start):
    spec = plugin(workbench, "cat input")
    del spec["inputs"]
    repo, renderer = workbench.repo(), start(pluginDir=str(workbench.plugin_dir("p", spec)))
    suggested = []
    for text in "1112":
        repo.commit({"app/input": text})
        suggested.append("`inputs: traced`" in renderer.render(repo, "app", NAMED)["reason"])
    assert suggested == [False, False, True, False]


@pytest.mark.parametrize("server", [FLOTILLA, ARGOCD])
def test_the_sidecar_traces_behind_either_repo_server(workbench, server):
    repo = workbench.repo()
    workbench.cmp_server(FLOTILLA, "p", plugin(workbench, "cat input ../shared"))
    workbench.repo_server(server)

    def after(files, **options):
        revision = repo.commit(files) if files else repo.git("rev-parse", "HEAD")
        seen = []
        for app in "ab":
            source = {"repoURL": repo.url, "path": app} | NAMED
            request = {"repo": {"repo": repo.url}, "source": source, "appName": app, "revision": revision}
            seen.append(json.loads(call(workbench, "GenerateManifest", request | options)["manifests"][0]))
        return take_runs(workbench), [manifest["data"]["seen"] for manifest in seen]

    assert after({"a/input": "a", "b/input": "b", "shared": "1", "README": "1"}) == (["a", "b"], ["a1", "b1"])
    assert after({"README": "2"}) == ([], ["a1", "b1"])
    assert after({"b/input": "B"}) == (["b"], ["a1", "B1"])
    assert after(None, noCache=True) == (["a", "b"], ["a1", "B1"])
    assert after({"shared": "2"}) == (["a", "b"], ["a2", "B2"])
    assert "cause: shared changed" in (workbench.dir / "cmp-p.log").read_text()


def test_a_run_whose_own_directory_changed_goes_first(workbench, journal):  # noqa: F811
    sidecar = Sidecar(workbench, journal.plugin(), "--parallelismlimit", 1)

    def ask(app, files):
        return sidecar.call("GenerateManifest", archive(files), {"ARGOCD_APP_NAME": app}, app)

    files = {f"{app}/input": "1" for app in "abc"}
    for app in "abc":
        journal.release(app)
        assert ask(app, files).manifests()
    calls = [occupy(sidecar, journal)]
    for depth, app in enumerate("abc", 1):
        calls.append(ask(app, files | {"c/input": "2"}))
        sidecar.wait_metric("queue_depth", depth)
    journal.release()
    assert all(pending.manifests() for pending in calls)
    assert journal.started()[3:] == ["first", "c", "a", "b"]


def test_a_waiting_run_takes_the_result_of_the_one_ahead(workbench, journal):  # noqa: F811
    sidecar = Sidecar(workbench, journal.plugin(inputs="traced"), "--parallelismlimit", 1)
    first = occupy(sidecar, journal)
    second = sidecar.queue("first", source=archive({"input": "unread"}), env={"ARGOCD_APP_REVISION": "2" * 40})
    journal.release()
    assert first.manifests() == second.manifests()
    assert journal.started() == ["first"]


# Each Application is a way of looking at the repository, from its root.
WAYS = {
    "read": "cat a/f0 b/f1",
    "follow": 'cat "$(head -n1 a/f1)"',
    "list": "ls -F a b/c",
    "probe": "for f in a/f2 b/f3 b/c/f4 a/f5; do [ -e $f ] && echo e; [ -s $f ] && echo s; [ -x $f ] && echo x; done",
    "glob": "cat b/*/f[0-2]",
    "find": "find . -name 'f[45]' | sort; find a -type f -empty | sort; find b -type l | sort",
    "links": "readlink a/* b/*; cat a/f3",
    "copy": "cp -R b/c $TMPDIR/c; cat $TMPDIR/c/*",
    "move": "mv a/f4 $TMPDIR/f; mv b/c $TMPDIR/c; cat $TMPDIR/f $TMPDIR/c/f1",
    "hardlink": "ln a/f0 $TMPDIR/f; cat $TMPDIR/f; rm $TMPDIR/f",
    "noatime": "dd if=b/f2 iflag=noatime status=none",
    "git": "[ -s a/f0 ] && [ -e b/f0 ] && git log -1 --format=%s -- b",
}
PATHS = [f"{directory}/f{n}" for directory in ("a", "b", "b/c") for n in range(6)]


def mutate(rng, repo, step):
    path, other = (repo.path / name for name in rng.sample(PATHS, 2))
    path.parent.mkdir(parents=True, exist_ok=True)
    other.parent.mkdir(parents=True, exist_ok=True)
    action = rng.choice(["edit"] * 9 + ["add", "remove", "rename", "mode", "empty", "link"])
    if action == "edit":
        path = rng.choice([p for p in (repo.path / name for name in PATHS) if p.is_file() and not p.is_symlink()])
    if action in ("add", "remove", "link"):
        path.unlink(missing_ok=True)
    if action in ("edit", "add"):
        path.write_text(f"{rng.choice(PATHS)}\n{step}\n")
    elif action == "link":
        path.symlink_to(os.path.relpath(other, path.parent))
    elif action == "rename" and path.is_file() and not path.is_symlink():
        path.rename(other)
    elif action == "mode" and path.is_file():
        path.chmod(path.stat().st_mode ^ 0o111)
    elif action == "empty" and path.is_file():
        path.write_text("")
    return repo.commit({}, f"{action}-{step}")


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("TRACE_SEEDS", "1"))))
def test_a_reused_result_equals_a_fresh_run(workbench, start, seed):
    cases = "".join(f"{name}) {script};;\n" for name, script in WAYS.items())
    # Errors name the run's own directory.
    spec = plugin(workbench, f"cd ..; case $ARGOCD_APP_NAME in {cases} esac 2>/dev/null", preserveFileMode=True)
    traced = start(pluginDir=str(workbench.plugin_dir("p", spec)))
    del spec["inputs"]
    traced.metric("flotilla_renders_total")  # It has read the file by now.
    fresh = start(pluginDir=str(workbench.plugin_dir("p", spec)), cacheSize=0, cacheDir=str(workbench.dir / "other"))
    rng, repo = random.Random(seed), workbench.repo()
    repo.commit({name: f"{rng.choice(PATHS)}\n" for name in rng.sample(PATHS, 15)} | {"app/keep": ""})
    reused = changes = 0
    before = {}
    for step in range(int(os.environ.get("TRACE_STEPS", "14"))):
        revision = mutate(rng, repo, step)
        calls = {
            way: [renderer.send(repo, "app", NAMED, app_name=way, revision=revision) for renderer in (traced, fresh)]
            for way in WAYS
        }
        for way, (first, second) in calls.items():
            got, want = traced.receive(first), fresh.receive(second)
            assert not want["cached"] and got["text"] == want["text"], (way, got["reason"], repo.git("show"))
            reused += got["cached"]
            changes += before.get(way, want["text"]) != want["text"]
            before[way] = want["text"]
    assert reused > 30 and changes > 5
