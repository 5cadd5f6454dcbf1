"""The dashboard, in Chromium."""

import json
import re
import urllib.error

import pytest

from lab import config_map, free_port, job, listening, manifest
from lab.browser import Browser
from lab.cmp import Journal
from lab.fleet import Fleet, wait_until_shared
from lab.process import http_get

MARKUP = "<img src=x onerror=document.title='owned'>"
PASSWORD = "correct-horse-battery"
LINKS = "[...document.querySelectorAll('a.trouble')].map(e => e.hash)"


@pytest.fixture
def browser(lab):
    browser = Browser(lab.dir, lab.env)
    yield browser
    browser.close()
    assert not browser.errors


def open_dashboard(browser, shard, port):
    shard.wait_until(lambda: listening(port))
    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_for_text("#connection", "live")


@pytest.mark.steady_apis
def test_a_shard_dies_and_a_plugin_queue_drains(lab, browser):
    port, journal, fleet = free_port(), Journal(lab.dir), Fleet(lab, 10)
    plugins = ["--plugin-dir", lab.plugin_dir("slow", journal.plugin(resources={"memory_limit": "256Mi"}))]
    a = fleet.start("a", *plugins, "--memory-budget", "300Mi", "--dashboard-address", f"127.0.0.1:{port}")
    open_dashboard(browser, a, port)
    browser.wait_for_text("[data-shard=a]", "10 Applications")
    b = fleet.start("b", lease="6s")
    owned = wait_until_shared(lab, a, b)
    browser.wait_for_text("#events", "Shard b joined")
    browser.wait_for_text("[data-shard=b]", f"b {len(owned['b'])} Application")
    fleet.wait_settled()

    b.kill()
    browser.wait_for_text("#events tr", "died Shard b")
    browser.wait_for_text("#events tr", "from b to a")
    browser.wait_for_text("[data-shard=a]", "10 Applications")
    assert browser.texts(".shard h3") == ["a"]
    moves = [re.search(r"(\d+) Applications? from b to a", row) for row in browser.texts("#events tr")]
    assert sum(int(move[1]) for move in moves if move) == len(owned["b"])

    repo, queued = lab.repo("plugged"), ["one", "two", "three"]
    repo.commit({f"{name}/input.txt": name for name in queued})
    for name in queued:
        lab.app(name, repo, name, source={"plugin": {"name": "slow"}})
    for started in (1, 2, 3):
        browser.wait_for_text("[data-plugin=slow] .load", f"1 running, {3 - started} waiting")
        browser.wait_for_text("[data-plugin=slow] figcaption", "Memory: 256 MiB of 300 MiB")
        assert sum("the memory budget" in row for row in browser.texts("[data-plugin=slow] tr")) == 3 - started
        lab.wait("the run to start", lambda started=started: len(journal.started()) == started)
        journal.release(journal.started()[-1])
    browser.wait_for_text("[data-plugin=slow] .load", "0 running, 0 waiting")
    browser.wait_for_text("[data-plugin=slow] figcaption", "Queue: 0, at most 2")
    browser.wait_for_text("#slowest tr", f"{journal.started()[-1]} ")
    labels = "document.querySelector('canvas').getAttribute('aria-label')"
    lab.wait("a green map", lambda: browser.evaluate(labels) == "Synced and healthy: 13")

    fleet.commit({"unrelated.txt": "1"})
    lab.wait("cache hits", lambda: re.search(r"Cache hit rate [1-9]\d?%", browser.texts("#figures")[0]))
    browser.evaluate("document.getElementById('filter').focus()")
    browser.call("Input.insertText", text="app-3")
    browser.wait_for_text("#matches tr", f"{lab.ns}/app-3 default a Synced Healthy")

    a.stop()
    browser.wait_for_text("#connection", "connection lost")
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in browser.requests)


def on_first_screen(browser, selector):
    """The texts of those elements that show whole without scrolling."""
    return browser.evaluate(
        f"[...document.querySelectorAll({json.dumps(selector)})]"
        ".filter(e => e.offsetParent && e.getBoundingClientRect().bottom + scrollY <= innerHeight)"
        ".map(e => e.innerText.split(/\\s+/).join(' '))"
    )


def test_the_first_screen_has_each_cause_worst_first_and_no_message(lab, browser):
    port, other_port, fleet = free_port(), free_port(), Fleet(lab, 2)
    repo = lab.repo("troubled")
    service = manifest("v1", "Service", "web", spec={"type": PASSWORD, "ports": [{"port": 80}]})
    files = {"retrying/a.yaml": service, "retrying/b.yaml": config_map("beside"), "manual/a.yaml": config_map("manual")}
    files["hooked/a.yaml"] = config_map("hooked")
    files["hooked/job.yaml"] = job("migrate", {"argocd.argoproj.io/hook": "PreSync"}, fate="fail")
    files["chart/Chart.yaml"] = "{apiVersion: v2, name: chart, version: 1.0.0}"
    files["chart/templates/a.yaml"] = f'{{{{ fail "{PASSWORD}" }}}}'
    revision = repo.commit(files)
    patient = {"automated": {}, "retry": {"limit": 3, "backoff": {"duration": "1h", "maxDuration": "1h"}}}
    a = fleet.start("a", "--dashboard-address", f"127.0.0.1:{port}")
    b = fleet.start("b", "--dashboard-address", f"127.0.0.1:{other_port}")
    open_dashboard(browser, a, port)
    wait_until_shared(lab, a, b)
    fleet.wait_settled()
    browser.wait_for_text("#attention", "Nothing needs attention")
    lab.app("retrying", repo, "retrying", syncPolicy=patient)
    lab.app("hooked", repo, "hooked", syncPolicy={"automated": {}, "retry": {"limit": 0}})
    lab.app("manual", repo, "manual", automated=False)
    lab.app("chart", repo, "chart")
    lab.app("lost", repo, "nowhere")
    lab.app("homeless", repo, "manual", project="absent")
    expected = [
        "Sync failed hooked Hook Job migrate failed.",
        "Sync is failing retrying Service web was rejected as invalid. Retry 1 is still to come.",
        "Invalid homeless Its Project does not exist.",
        "Cannot compare chart Helm failed.",
        "Cannot compare lost Its path does not exist in the repository.",
        "Out of sync manual ConfigMap manual differs from Git, and automated sync is off.",
    ]
    for row in expected:
        browser.wait_for_text("#attention .trouble", row)
    rows = [re.sub(r"(?<=\.) [\d.]+ (s|min)$", "", row.strip()) for row in on_first_screen(browser, ".trouble")]
    assert rows[:3] + sorted(rows[3:5]) + rows[5:] == expected
    assert "Failing 5 Need a look 1" in browser.texts("#figures")[0]
    assert not on_first_screen(browser, "#plugins")
    troubled = {link.rpartition("/")[2] for link in browser.evaluate(LINKS)}

    def causes(port):
        return [
            (row["application"], row.get("cause")) for row in json.loads(http_get(port, "/state.json"))["attention"]
        ]

    lab.wait("the same causes on the shard that owns each and on the other", lambda: causes(port) == causes(other_port))

    browser.evaluate("document.querySelectorAll('a.trouble')[1].click()")
    browser.wait_for_text("#detail .explanation", "Service web was rejected as invalid")
    assert on_first_screen(browser, "#detail .objects tr")[1].startswith(f"Service {lab.dest}/web was rejected")
    assert on_first_screen(browser, "#detail .operations tr")[1].startswith(f"Running retry 1 {revision[:7]} automated")
    assert f"flotilla explain retrying -n {lab.ns}" in on_first_screen(browser, "#detail code")

    # The statuses quote the API server and Helm, and the page passes none of it on.
    assert PASSWORD in lab.status("retrying", "operationState.message")
    assert PASSWORD in lab.conditions("chart")["ComparisonError"]
    for name in troubled:
        state = http_get(port, f"/state.json?application={lab.ns}/{name}")
        assert "objects" in json.loads(state)["selected"]
        assert PASSWORD not in state and "://" not in state

    repo.commit({"late/a.yaml": config_map("late")})
    lab.app("late", repo, "late", metadata={"annotations": {"flotilla/depends-on": "manual"}})
    browser.wait_for_text(".trouble", "late ConfigMap late differs from Git. It depends on manual, which is OutOfSync.")
    lab.flotilla("pause", "late", "--reason", PASSWORD)
    browser.wait_for_text(".trouble", "late ConfigMap late differs from Git. A person has paused it or rolled it back.")
    assert PASSWORD not in http_get(port, f"/state.json?application={lab.ns}/late")
    assert "selected" not in json.loads(http_get(port, "/state.json?application=../../x%00"))


def test_a_shadow_shows_differences_as_text_and_no_secret(lab, browser):
    port, repo = free_port(), lab.repo()
    secret = manifest("v1", "Secret", "login", stringData={"password": PASSWORD})
    revision = repo.commit({"app/a.yaml": config_map("a"), "app/secret.yaml": secret, "leaky/input.txt": ""})
    for name, source in (("app", {}), ("leaky", {"plugin": {"name": "leaky"}})):
        lab.app(name, repo, name, source=source)
        spec = lab.get("applications", name)["spec"]
        compared = {"source": spec["source"], "destination": spec["destination"]}
        doomed = {"kind": "ConfigMap", "name": MARKUP, "status": "OutOfSync", "requiresPruning": True}
        sync = {"status": "Synced", "revision": revision, "comparedTo": compared}
        lab.patch(
            "applications", name, {"status": {"sync": sync, "health": {"status": "Healthy"}, "resources": [doomed]}}
        )
    plugin = lab.plugin_dir("leaky", {"generate": {"command": ["sh", "-c", f"echo {PASSWORD} >&2; exit 1"]}})
    shadow = lab.up("--shadow", "--plugin-dir", plugin, "--dashboard-address", f"127.0.0.1:{port}")
    open_dashboard(browser, shadow, port)

    browser.wait_for_text("#differences tr", "app sync: Flotilla OutOfSync, Argo CD Synced")
    browser.wait_for_text("#differences tr", "leaky sync: Flotilla Unknown, Argo CD Synced")
    browser.wait_for_text("#differences tr", MARKUP)
    assert browser.evaluate("[document.title, document.querySelectorAll('main img').length]") == ["Flotilla: up", 0]
    state = http_get(port, "/state.json")
    assert PASSWORD not in state and repo.url not in state
    known = json.loads(state)["fleetVersion"]
    assert "applications" not in json.loads(http_get(port, f"/state.json?fleetVersion={known}"))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        http_get(shadow.metrics_port, "/state.json")
