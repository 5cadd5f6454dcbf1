"""One memory budget for plugins, tools, discovery and parsing. No cluster."""

import json
import re

import pytest
from render_client import CHART, chart, names_of, start_fixture  # noqa: F401
from test_plugin_sidecar import Sidecar, journal, names, shell  # noqa: F401

from lab import FLOTILLA, config_map, in_parallel, wait_for
from lab.cmp import PRINT_CONFIG_MAP, archive
from lab.grpc import GrpcError, call

MIB = 1 << 20
STOPS = "flotilla_render_memory_stops_total"


def hog(workbench):
    """Takes its memory as fast as the kernel gives it, and notes if another large run is holding its own too."""
    lock, clash = workbench.dir / "lock", workbench.dir / "clash"
    alone = f"[ $(cat mib) = 1 ] || {{ mkdir {lock} && sleep 0.2 && rmdir {lock}; }} || touch {clash}"
    return f"dd if=/dev/zero bs=$(cat mib)M count=1 2>/dev/null | {{ head -c1 >/dev/null; sleep 0.3; {alone}; }}"


def needing(mib):
    return archive({"mib": str(mib)})


def greedy_chart(path, mib):
    hold = (
        f'{{{{ $text := repeat {mib * MIB} "x" }}}}' + "{{ range until 500 }}{{ range until 2000 }}{{ end }}{{ end }}"
    )
    template = hold + "{{ if $text }}" + config_map("{{ .Release.Name }}") + "{{ end }}"
    return {f"{path}/Chart.yaml": CHART.format(name="greedy"), f"{path}/templates/a.yaml": template}


@pytest.mark.parametrize("known", [["small"], list("abcdefg")], ids=["mixed", "growth"])
def test_runs_that_outgrow_their_estimates_keep_to_the_budget(workbench, known):
    sidecar = Sidecar(workbench, shell(f"{hog(workbench)}; {PRINT_CONFIG_MAP}"), "--memory-budget", "236Mi")
    assert all(pending.manifests() for pending in [sidecar.generate(app, needing(1)) for app in known])
    calls = {app: sidecar.generate(app, needing(200)) for app in "abcdefg"}
    assert [names(pending) for pending in calls.values()] == [[app] for app in calls]
    assert not (workbench.dir / "clash").exists()
    assert sidecar.process.metric("flotilla_plugin_runs_total", result="failed") == 0


def holding(journal):  # noqa: F811
    """A plugin that prints a manifest, leaves a file behind, and then keeps its memory until it is released."""
    hold = f"dd if=/dev/zero bs=$(cat mib)M count=1 2>/dev/null | {{ head -c1 >/dev/null; {journal.hold}; }}"
    return journal.plugin(f"echo '{config_map('early')}'; echo ---; [ ! -e litter ]; touch litter; {hold}")


def run_once(sidecar, journal, app, mib):  # noqa: F811
    pending = sidecar.generate(app, needing(mib))
    wait_for("its memory", lambda: sidecar.process.metric("flotilla_render_memory_used_bytes") > mib * MIB)
    journal.release(app)
    assert pending.manifests()
    (journal.dir / f"go-{app}").unlink()


def test_the_youngest_is_stopped_and_starts_afresh(workbench, journal):  # noqa: F811
    sidecar = Sidecar(workbench, holding(journal), "--memory-budget", "200Mi")
    for app in ("old", "young"):
        run_once(sidecar, journal, app, 1)
    old = sidecar.generate("old", needing(110))
    wait_for("its memory", lambda: sidecar.process.metric("flotilla_render_memory_used_bytes") > 110 * MIB)
    young = sidecar.generate("young", needing(110))
    wait_for("a stop", lambda: sidecar.process.metric(STOPS) == 1)
    sidecar.wait_metric("queue_depth", 1)
    journal.release()
    assert (names(old), names(young)) == (["early", "old"], ["early", "young"])
    assert journal.started()[2:] == ["old", "young", "young"]


def test_only_a_run_that_does_not_fit_alone_fails(workbench, journal):  # noqa: F811
    sidecar = Sidecar(workbench, holding(journal), "--memory-budget", "200Mi")
    run_once(sidecar, journal, "modest", 1)
    modest = sidecar.generate("modest", needing(1))
    error = sidecar.generate("greedy", needing(900)).error
    wait_for("the greedy run", lambda: "greedy" in journal.started())
    journal.release("modest")
    found = re.search(r"peak of (\d+)Mi, over the whole memory budget of 200Mi: raise the container", error())
    assert found and 200 < int(found[1]) < 900
    assert names(modest) == ["early", "modest"]


def test_peaks_survive_a_restart_and_suspects_run_alone(workbench, journal):  # noqa: F811
    flags = ["--memory-budget", "400Mi"]
    sidecar = Sidecar(workbench, holding(journal), *flags)
    for app, mib in (("known", 100), ("suspect", 1)):
        run_once(sidecar, journal, app, mib)
    sidecar.process.stop()

    sidecar = Sidecar(workbench, holding(journal), *flags)
    assert "was killed" not in sidecar.process.log.read_text()
    doomed = sidecar.generate("suspect", needing(1))
    wait_for("the suspect running", lambda: journal.started().count("suspect") == 2)
    assert sidecar.process.metric("flotilla_plugin_memory_admitted_bytes") < 50 * MIB
    sidecar.process.kill()
    doomed.error()

    sidecar = Sidecar(workbench, holding(journal), *flags)
    assert re.search("last process was killed.* while it rendered suspect:", sidecar.process.log.read_text())
    calls = [sidecar.generate("suspect", needing(1))]
    sidecar.wait_metric("memory_admitted_bytes", 400 * MIB)
    calls.append(sidecar.queue("known", source=needing(1)))
    journal.release("suspect")
    wait_for("the other", lambda: journal.started().count("known") == 2)
    assert 125 * MIB < sidecar.process.metric("flotilla_plugin_memory_admitted_bytes") < 170 * MIB
    journal.release()
    assert all(pending.manifests() for pending in calls)


def test_discovery_is_held_to_the_budget(workbench):
    spec = shell("true", discover={"find": {"command": ["sh", "-c", f"{hog(workbench)}; echo yes"]}})
    sidecar = Sidecar(workbench, spec, "--memory-budget", "200Mi")
    assert all(in_parallel(lambda _: sidecar.matches(needing(150)), range(4)))
    assert not (workbench.dir / "clash").exists()
    assert "over the whole memory budget" in sidecar.call("MatchRepository", needing(900)).error()


def test_charts_share_the_budget_of_the_repo_server(workbench):
    repo = workbench.repo()
    repo.commit(greedy_chart("fits", 150) | greedy_chart("huge", 900))
    server = workbench.repo_server(FLOTILLA, "--memory-budget", "256Mi", "--parallelismlimit", 4)

    def render(app, path="fits"):
        request = {"repo": {"repo": repo.url}, "source": {"repoURL": repo.url, "path": path}, "appName": app}
        return json.loads(call(workbench, "GenerateManifest", request)["manifests"][0])["metadata"]["name"]

    assert in_parallel(render, "abcd") == list("abcd")
    assert server.metric("flotilla_renders_total", result="error") == 0
    with pytest.raises(GrpcError, match=r"peak of \d+Mi, over the whole memory budget of 256Mi"):
        render("e", "huge")


def test_jsonnet_and_parsing_are_held_to_the_budget(workbench, start):
    repo, renderer = workbench.repo(), start(memoryBudget=100 * MIB)
    wide = 'kind: ConfigMap\nmetadata: {name: wide}\nlist: [{{ repeat 450000 "{}," }}]\n'
    program = "{kind: 'ConfigMap', n: std.length([{i: i} for i in std.range(1, 5000000)])}"
    repo.commit(chart("wide") | {"wide/templates/echo.yaml": wide, "program/a.jsonnet": program})
    repo.commit({"plain/a.yaml": f"kind: A\nlist: [{'{},' * 450000}]\n"})
    for path in ("wide", "program", "plain"):
        assert "over the whole memory budget of 100Mi" in renderer.ask(repo, path)["error"], path


def test_a_plugin_and_a_chart_make_room_for_each_other(workbench, start, journal):  # noqa: F811
    plugins = workbench.plugin_dir("p", holding(journal))
    repo, renderer = workbench.repo(), start(pluginDir=str(plugins), memoryBudget=256 * MIB)
    repo.commit({"app/mib": "150"} | chart("small") | greedy_chart("large", 150))
    plugin = renderer.send(repo, "app", {"plugin": {"name": "p"}})
    wait_for("its memory", lambda: renderer.metric("flotilla_render_memory_used_bytes") > 150 * MIB)
    assert renderer.render(repo, "small")["objects"]
    large = renderer.send(repo, "large")
    wait_for("the chart stopped", lambda: renderer.metric(STOPS) >= 1)
    journal.release()
    assert names_of(renderer.receive(plugin)["objects"]) == ["early", "app"]
    assert names_of(renderer.receive(large)["objects"]) == ["large"]
    assert journal.started() == ["app"]
