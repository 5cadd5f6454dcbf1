"""deploy/monitoring against promtool, and against what a running Flotilla serves."""

import contextlib
import json
import re

import yaml

from lab import ROOT, config_map
from lab.manual import script
from lab.process import http_get

FOLDER = ROOT / "deploy/monitoring"
RULES = [rule for group in yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel.get("targets", [])]
ADDED_BY_PROMETHEUS = {"job", "instance", "namespace", "exported_namespace"}
GROUPING = re.compile(r"\b(?:by|on) \((.*?)\)")


def test_promtool_passes_the_rules_and_their_tests(workbench):
    workbench.run("sh", "-ec", script("docs/install.md", "promtool"), cwd=ROOT)
    tested = (FOLDER / "alerts_test.yaml").read_text()
    assert [rule["alert"] for rule in RULES if rule["alert"] not in tested] == []


def test_promtool_parses_the_dashboards_queries(workbench):
    rules = [{"record": f"q{n}", "expr": t["expr"].replace("$__rate_interval", "5m")} for n, t in enumerate(TARGETS)]
    (workbench.dir / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert (
        f"{len(TARGETS)} rules found"
        in workbench.run("promtool", "check", "rules", workbench.dir / "rules.json").stdout
    )


def unserved(query, caption, served):
    """The metrics and labels that a query or its caption names, and Flotilla lacks."""
    bare = re.sub(r"\[.*?\]|offset \w+", "", GROUPING.sub("", query))
    selectors = re.findall(r"\b([a-z]+_\w+)\b(?!\()(?:\{(.*?)\})?", bare)
    assert selectors, query
    missing, available = set(), set(ADDED_BY_PROMETHEUS)
    for name, matchers in selectors:
        if name not in served:
            missing.add(name)
            continue
        available |= served[name]
        used = set(re.findall(r"(\w+)[=!]", matchers))
        missing |= {f"{name}{{{label}}}" for label in used - served[name] - ADDED_BY_PROMETHEUS}
    labels = re.findall(r"\w+", " ".join(GROUPING.findall(query))) + re.findall(r"{{(?: \$labels\.)?(\w+)", caption)
    return missing | (set(labels) - available)


def test_every_metric_and_label_in_use_is_served(lab):
    """Most series appear with their first event, so this provokes each kind."""
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a"), "b/b.yaml": config_map("b")})
    lab.app("plain", repo, "a")
    lab.app("slow", repo, "b", source={"plugin": {"name": "slow"}})
    lab.app("nowhere", repo, "a", source={"repoURL": f"{repo.url}-missing"})
    plugin = lab.plugin_dir("slow", {"generate": {"command": ["sleep", "60"]}, "resources": {"timeout": "1s"}})
    shard = lab.up("--plugin-dir", plugin, "--lease-duration=2s")
    lab.wait_settled("plain")
    unrelated = repo.commit({"README": "renders nothing anew"})
    lab.refresh("plain")
    lab.wait_settled("plain", unrelated)
    # No shard watches this namespace, so the verdict that is planted here stays wrong.
    elsewhere = lab.namespace("shadowed")
    for resource, name in (("appprojects", "default"), ("applications", "plain")):
        copy = lab.get(resource, name) | {"metadata": {"name": name}}
        if resource == "applications":
            copy["spec"]["source"]["path"] = copy["status"]["sync"]["comparedTo"]["source"]["path"] = "b"
        lab.create(resource, copy, elsewhere)
    shadow = lab.up("--shadow", "--namespace", elsewhere, name="shadow")
    shadow.wait_until(shadow.has_metrics)

    uses = [(rule["expr"], rule["annotations"]["summary"]) for rule in RULES]
    uses += [(target["expr"], target.get("legendFormat", "")) for target in TARGETS]
    served, missing = {}, set()

    def all_served():
        for series in (*shard.metrics(), *shadow.metrics()):
            served.setdefault(series.partition("{")[0], set()).update(re.findall(r'(\w+)="', series))
        missing.clear()
        missing.update(*(unserved(query, caption, served) for query, caption in uses))
        return not missing

    # The incident comes last, since a shard that loses its Applications forgets their series.
    with contextlib.suppress(TimeoutError):
        lab.wait("the rest", lambda: all_served() or missing <= {"flotilla_shard_incidents_total", "kind"})
        lab.delete("leases", "flotilla-placement")
        lab.wait("an incident", all_served)
    assert missing == set()
    assert unserved('sum by (colour) (flotilla_nothing + argocd_app_info{size="1"})', "{{shape}}", served) == {
        "colour",
        "flotilla_nothing",
        "argocd_app_info{size}",
        "shape",
    }
    # Status 3 is advice on naming, and the names are Argo CD's.
    linted = lab.run("promtool", "check", "metrics", stdin=http_get(shard.metrics_port, "/metrics"), check=False)
    assert linted.returncode in (0, 3), linted.stderr
    assert "flotilla_" not in linted.stderr
