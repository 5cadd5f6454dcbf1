"""flotilla plugin run, and the static sidecar. No cluster."""

import json
import struct

import pytest
import yaml

from lab import ROOT, config_map, flotilla_binary, wait_for
from lab.cmp import PRINT_CONFIG_MAP, Journal, PluginClient, is_alive, touch_memory

STATIC = ROOT / "build/flotilla-cmp-server"
PT_INTERP = 3
PLUGIN = "kind: ConfigManagementPlugin\nmetadata: {name: p}\nspec:\n  generate: {command: [cat, a.yaml]}\n"


@pytest.fixture
def source(workbench):
    (workbench.dir / "web").mkdir()
    (workbench.dir / "web/a.yaml").write_text(config_map("a"))
    return workbench.dir / "web"


def arguments(workbench, source, script, **spec):
    spec = {"generate": {"command": ["sh", "-ec", script]}} | spec
    return ["plugin", "run", workbench.plugin_dir("p", spec) / "plugin.yaml", source]


def test_it_prints_manifests_and_leaves_the_source_alone(workbench, source):
    command = arguments(workbench, source, "cat a.yaml; rm a.yaml; printf '\\n---\\n{kind: List, items: [{kind: B}]}'")
    done = workbench.flotilla(*command)
    assert [manifest["kind"] for manifest in yaml.safe_load_all(done.stdout)] == ["ConfigMap", "B"]
    assert json.loads(workbench.flotilla(*command, "-o", "json").stdout) == list(yaml.safe_load_all(done.stdout))
    assert not done.stderr and not list((workbench.dir / "tmp").iterdir())


def test_the_run_sees_its_limits_and_none_of_our_environment(workbench, source):
    script = "/usr/bin/python3 -Sc 'import json, os; print(json.dumps(dict(os.environ, kind=\"Env\")))'"
    flags = ["--memory-limit", "100Mi", "--cpu-limit", "1500m", "--parameter", "a.b=c,d", "--env", "E=f", "-o", "json"]
    (env,) = json.loads(workbench.flotilla(*arguments(workbench, source, script), *flags, env={"SECRET": "s"}).stdout)
    assert (env["FLOTILLA_MEMORY_LIMIT"], env["GOMEMLIMIT"], env["GOMAXPROCS"]) == ("104857600", "94371840", "2")
    assert (env["PARAM_A_B"], env["ARGOCD_ENV_E"], env["ARGOCD_APP_NAME"]) == ("c,d", "f", "web")
    assert not {"SECRET", "KUBECONFIG"} & env.keys() and env["HOME"] != workbench.env["HOME"]


@pytest.mark.parametrize(
    "script, flags, status, message",
    [
        (touch_memory(300, 600), ["--memory-limit", "100Mi"], 1, "over its memory limit of 100Mi"),
        ("no-such-program", [], 1, "failed exit status 127"),
        ("true", ["--memory-limit", "100m"], 2, '--memory-limit: "100m" is in thousandths of a byte: write 100Mi'),
        ("true", ["--memory-budget", "100"], 2, '--memory-budget: "100" is less than 1Mi'),
        ("true", ["--memory-limit", "2Gi", "--memory-budget", "1Gi"], 1, "more than the whole memory budget"),
        ("true", ["--gpu-limit", "1"], 2, "only to a plugin with spec.job"),
        ("true", ["--path", ".."], 1, "illegal appPath"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_failures_are_one_clear_message(workbench, source, script, flags, status, message):
    done = workbench.flotilla(*arguments(workbench, source, script), *flags, check=False)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plugin_file_saved_on_windows_is_read(workbench, source, encoding):
    (workbench.dir / "p.yaml").write_text(PLUGIN, encoding, newline="\r\n")
    assert "kind: ConfigMap" in workbench.flotilla("plugin", "run", workbench.dir / "p.yaml", source).stdout


def test_a_bad_plugin_file_is_named(workbench, source):
    (workbench.dir / "p.yaml").write_text(PLUGIN + "  resources: {memory_limt: 1Gi}\n")
    done = workbench.flotilla("plugin", "run", workbench.dir / "p.yaml", source, check=False)
    assert done.returncode == 1 and "p.yaml: spec.resources.memory_limt is not a known field" in done.stderr


def test_an_interrupted_run_leaves_nothing(workbench, source):
    journal = Journal(workbench.dir)
    process = workbench.start("run", [flotilla_binary(), *arguments(workbench, source, f"{journal.start}; sleep 600")])
    process.under_test = True
    (pid,) = wait_for("the run", journal.pids)
    assert process.stop() == 1 and "interrupted" in process.output()
    assert not is_alive(pid) and not list((workbench.dir / "tmp").iterdir())


@pytest.mark.skipif(not STATIC.exists(), reason="needs `make sidecar`")
def test_the_static_sidecar_needs_no_loader_and_refuses_what_it_lacks(workbench):
    elf = STATIC.read_bytes()
    start, size, count = struct.unpack_from("<Q14xHH", elf, 32)
    assert count and PT_INTERP not in [struct.unpack_from("<I", elf, start + n * size)[0] for n in range(count)]
    assert "OpenSSL" in STATIC.with_suffix(".LICENSES").read_text()

    spec = {"generate": {"command": ["sh", "-c", PRINT_CONFIG_MAP]}}
    process = workbench.start("static", [STATIC, "--config-dir-path", workbench.plugin_dir("p", spec)])
    process.under_test = True
    process.wait_until((workbench.dir / "plugins/p.sock").exists)
    assert PluginClient(workbench.dir / "plugins/p.sock").generate("a").manifests()[0]["metadata"] == {"name": "a"}

    with_job = workbench.plugin_dir("j", spec | {"job": {"image": "i"}})
    assert "does not support spec.job" in workbench.run(STATIC, "--config-dir-path", with_job, check=False).stderr
    leases = ["--config-dir-path", workbench.dir / "cmp-p", "--lease-namespace", "a"]
    assert "does not support --lease-namespace" in workbench.run(STATIC, *leases, check=False).stderr
