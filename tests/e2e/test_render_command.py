"""`flotilla render DIR`, with the real Helm, Kustomize and libjsonnet."""

import json

import pytest
import yaml
from render_client import COMPONENT, chart, names_of, values_of

from lab import config_map, deployment, flotilla_binary
from lab.tools import require

PLAIN = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    café\n    bar\n"
BOMB = "k0: &k0 [x, x]\n" + "".join(f"k{n}: &k{n} [*k{n - 1}, *k{n - 1}]\n" for n in range(1, 40))


class Tree:
    def __init__(self, workbench):
        self.workbench, self.root = workbench, workbench.dir / "tree"

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def run(self, *flags, source=None, **options):
        if source:
            self.write({"source.json": json.dumps(source)})
            flags = (*flags, "--source-file", self.root / "source.json")
        return self.workbench.run(flotilla_binary(), "render", self.root / "app", *flags, **options)

    def render(self, *flags, **options):
        return json.loads(self.run("-o", "json", *flags, **options).stdout)

    def error(self, *flags, **options):
        done = self.run(*flags, check=False, **options)
        assert (done.returncode, done.stdout) == (1, "")
        assert str(self.workbench.dir / "tmp") not in done.stderr
        return done.stderr


@pytest.fixture
def tree(workbench):
    require("helm", "kustomize")
    yield Tree(workbench)
    assert not list((workbench.dir / "tmp").iterdir())


def test_a_directory_is_read_in_order_and_filtered(tree):
    listed = {"apiVersion": "v1", "kind": "List", "items": [json.loads(config_map(name)) for name in ("l1", "l2")]}
    tree.write(
        {
            "app/.hidden.yml": config_map("hidden"),
            "app/b é.json": config_map("json"),
            "app/list.yaml": json.dumps(listed) + "\n---\n{apiVersion: v1, kind: List, items: null}\n",
            "app/skipped.yaml": "# +argocd:skip-file-rendering\n" + PLAIN,
            "app/values.yaml": "replicas: 3\n",
            "app/empty.yaml": "# nothing\n---\n",
            "app/notes.txt": PLAIN,
            "app/c/deep.yaml": config_map("deep"),
        }
    )
    (tree.root / "app/dangling.yaml").symlink_to("nowhere")
    assert names_of(tree.render()) == ["hidden", "json", "l1", "l2"]
    assert names_of(tree.render("--recurse")) == ["hidden", "json", "deep", "l1", "l2"]
    assert names_of(tree.render("--recurse", "--include", "*.{yaml,yml}", "--exclude", "l*")) == ["hidden", "deep"]
    assert list(yaml.safe_load_all(tree.run().stdout)) == tree.render()
    assert "not a valid glob" in tree.error("--include", "{a")


def test_files_read_the_same_however_they_were_saved(tree):
    windows = "\ufeff" + PLAIN.replace("\n", "\r\n")
    forms = [PLAIN.encode(), windows.encode(), windows.encode("utf-16-le"), windows.encode("utf-16-be")]
    tree.write({f"app/{n}.yaml": form for n, form in enumerate(forms)})
    assert tree.render() == [yaml.safe_load(PLAIN)] * len(forms)


def test_an_empty_result_says_which_files_count(tree):
    tree.write({"app/A.YAML": PLAIN})
    done = tree.run("-o", "json")
    assert (json.loads(done.stdout), "in lower case" in done.stderr) == ([], True)


def test_a_name_in_the_wrong_case_is_warned_of(tree):
    tree.write({"app/a.yaml": PLAIN, "app/deep/b.YAML": PLAIN, "app/notes.TXT": ""})
    done = tree.run("--recurse")
    assert list(yaml.safe_load_all(done.stdout)) == [yaml.safe_load(PLAIN)]
    assert "deep/b.YAML is not read" in done.stderr and "notes" not in done.stderr
    tree.write(chart("app"))
    assert tree.run().stderr == ""
    tree.write({"app/values.YAML": "", "app/.argocd-source-app.YAML": ""})
    warnings = tree.run().stderr
    assert "values.YAML does not count as values.yaml" in warnings and ".argocd-source-app.YAML" in warnings


def test_a_tool_follows_no_link_out_of_the_checkout(tree):
    tree.write({".git/HEAD": "", "../outside.yaml": "a: outside"} | chart("app"))
    (tree.root / "unrelated").symlink_to(tree.root.parent / "outside.yaml")
    assert values_of(tree.render()) == {}
    (tree.root / "app/values.yaml").unlink()
    (tree.root / "app/values.yaml").symlink_to(tree.root.parent / "outside.yaml")
    assert "app/values.yaml: the link leads outside the repository" in tree.error()


def test_a_program_in_utf_16_finds_its_imports(tree):
    tree.write({"app/main.jsonnet": "import 'a.libsonnet'".encode("utf-16"), "app/a.libsonnet": config_map("a")})
    assert names_of(tree.render()) == ["a"]


def test_objects_are_marked_for_a_named_application(tree):
    tree.write({"app/a.yaml": PLAIN})
    marks = tree.render("--app-name", "shop", "-n", "prod")[0]["metadata"]["annotations"]
    assert marks == {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:prod/a"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.yaml", PLAIN + "x: y: z\n", "bad.yaml: line 9: mapping values are not allowed"),
        ("bad.yaml", PLAIN + "---\nname: b\n", "bad.yaml: line 10: Object 'Kind' is missing"),
        ("bad.yaml", "kind: List\nitems: [3]\n", "bad.yaml: line 1: items[0]: expected a Kubernetes object"),
        ("bad.yaml", BOMB, "expansion of aliases exceeds the limit"),
        ("bad.yaml", "[" * 5000, "bad.yaml: line 1: nesting exceeds the limit"),
        ("bad.yaml", PLAIN.encode("utf-16-le"), "bad.yaml: it holds NUL bytes"),
        ("bad.yaml", PLAIN + "#" * 10_000_000, "bad.yaml: exceeded max combined manifest file size"),
        ("bad.json", '{\n"kind": "A",\n}', "line 3"),
        ("bad.json", "[]", "bad.json: expected a Kubernetes object, found a list"),
        ("bad.jsonnet", "{a: error 'no way'}", "no way"),
        ("bad.jsonnet", "local f(x) = f(x) + 1; f(0)", "max stack frames exceeded"),
        ("bad.jsonnet", "{kind: 'A'}\0 + {kind: 'B'}", "bad.jsonnet: it holds a NUL byte"),
        ("kustomization.yaml", "resources: [gone.yaml]\n", "gone.yaml: no such file"),
        ("kustomization.yaml", "resources: [a\nb: c: d", "kustomization.yaml: line 2"),
        (".argocd-source.yaml", "directory: {recurse: 'yes'}", "directory.recurse must be true or false"),
        (".argocd-source.yaml", "{helm: {}, kustomize: {}}", "multiple application sources defined"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_fails_the_whole_render(tree, name, content, message):
    tree.write({"app/a.yaml": PLAIN, f"app/{name}": content})
    assert message in tree.error()


def test_nothing_outside_the_checkout_is_read(tree):
    tree.write({".git/HEAD": "", "app/a.yaml": PLAIN, "../outside/kustomization.yaml": PLAIN, "shared.yaml": PLAIN})
    link = tree.root / "app/link.yaml"
    link.symlink_to("../shared.yaml")
    assert names_of(tree.render()) == ["a", "a"]
    link.unlink()
    link.symlink_to("../../outside/kustomization.yaml")
    assert "link.yaml" in tree.error()
    link.unlink()
    tree.write({"app/main.jsonnet": "importstr '../../outside/kustomization.yaml'"})
    assert "no match in the repository" in tree.error()
    tree.write({"app/kustomization.yaml": "resources: [../../outside]"})
    assert "../../outside is outside the repository root" in tree.error()
    tree.write(chart("app"))
    assert "outside the repository root" in tree.error("-f", "../../outside/kustomization.yaml")
    assert "scheme 'file' is not allowed" in tree.error("-f", f"file://{tree.root}/shared.yaml")
    smuggled = {"name": f"a={tree.root}/../outside/kustomization.yaml,b", "path": "a.yaml"}
    assert "may not hold '='" in tree.error(source={"helm": {"fileParameters": [smuggled]}})


def test_helm_values_apply_in_order(tree):
    tree.write(
        chart("app", values="{a: chart, b: chart, c: chart, d: chart}")
        | {"env/1,first.yaml": "{b: first, c: first, e: first}", "env/z.yaml": "e: z", "env/a/deep.yaml": "e: deep"}
        | {"app/motd": "hello"}
    )
    helm = {
        "valueFiles": ["missing.yaml", "../env/**/*.yaml"],
        "ignoreMissingValueFiles": True,
        "valuesObject": {"c": "inline", "d": "inline", "word": "no"},
        "values": "a: unused",
        "fileParameters": [{"name": "motd", "path": "motd"}],
    }
    flags = ["--set", "d=x,$ARGOCD_APP_NAME$$", "--set", "l={1,2}", "--set-string", "n=1", "--app-name", "ns_shop"]
    objects = tree.render(*flags, "--kube-version", "v1.30.2-eks-1", "-n", "prod", source={"helm": helm})
    assert values_of(objects) == {
        **{"a": "chart", "b": "first", "c": "inline", "d": "x,ns_shop$", "e": "deep"},
        **{"l": [1, 2], "n": "1", "motd": "hello", "word": "no"},
    }
    assert (names_of(objects), objects[0]["metadata"]["namespace"]) == (["shop-echo"], "prod")
    assert objects[0]["data"]["kube"] == "v1.30.2"
    assert "missing.yaml: no such file" in tree.error("-f", "missing.yaml")
    assert 'glob "x*.yaml" matched no files' in tree.error("-f", "x*.yaml")


def test_helm_builds_local_dependencies_in_a_copy(tree):
    needs = [{"name": "lib", "version": "1.0.0", "repository": "file://../lib"}]
    tree.write(chart("app", dependencies=needs) | chart("lib", "lib") | {"app/crds/c.yaml": config_map("crd")})
    assert sorted(names_of(tree.render())) == ["app-echo", "app-lib", "crd"]
    assert not (tree.root / "app/charts").exists()
    tree.write({"app/templates/bad.yaml": "\n{{ fail `no way` }}"})
    assert "templates/bad.yaml:2" in tree.error()


def test_kustomize_overrides_apply_to_a_copy(tree):
    tree.write(
        {
            "base/kustomization.yaml": "resources: [d.yaml]\n",
            "base/d.yaml": deployment("web", image="web:1"),
            "extra/kustomization.yaml": COMPONENT,
            "extra/part.yaml": config_map("extra"),
            "app/kustomization.yaml": "resources: [../base]\n",
            "app/.argocd-source.yaml": "kustomize: {nameSuffix: -all, namespace: prod}",
            "app/.argocd-source-shop.yaml": "kustomize: {nameSuffix: -shop}",
            "notes/README.md": "no kustomization here",
        }
    )
    kustomize = {
        "namePrefix": "x-",
        "images": ["web=other:$ARGOCD_APP_REVISION_SHORT"],
        "replicas": [{"name": "web", "count": "3"}],
        "commonLabels": {"team": "$ARGOCD_APP_NAME"},
        "labelWithoutSelector": True,
        "commonAnnotations": {"note": "$KEPT"},
        "patches": [{"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/paused, value: true}"}],
        "components": ["../extra", "../absent", "../notes"],
        "ignoreMissingComponents": True,
    }
    extra, web = tree.render("--app-name", "shop", "--revision", "abcdef0123", source={"kustomize": kustomize})
    assert names_of([extra, web]) == ["x-extra-shop", "x-web-shop"]
    assert (web["metadata"]["namespace"], web["metadata"]["labels"]) == ("prod", {"team": "shop"})
    assert web["metadata"]["annotations"]["note"] == "$KEPT"
    spec = web["spec"]
    assert (spec["replicas"], spec["paused"], spec["selector"]) == (3, True, {"matchLabels": {"app": "web"}})
    assert spec["template"]["spec"]["containers"][0]["image"] == "other:abcdef0"
    assert (tree.root / "app/kustomization.yaml").read_text() == "resources: [../base]\n"


def test_jsonnet_takes_variables_and_libraries(tree):
    tree.write(
        {
            "vendor/cm.libsonnet": "function(name) {apiVersion: 'v1', kind: 'Map', metadata: {name: name}, ratio: 0.1}",
            "app/name.txt": "text",
            "app/main.jsonnet": "local cm = import 'cm.libsonnet';\n"
            "function(n) [cm(std.extVar('who') + (n + 1)), cm(importstr 'name.txt')]",
            "app/z.yaml": PLAIN,
        }
    )
    jsonnet = {"libs": ["vendor"], "tlas": [{"name": "n", "value": "1 + 1", "code": True}]}
    flags = ["--repo-root", tree.root, "--jsonnet-ext-var", "who=$ARGOCD_APP_NAME"]
    objects = tree.render(*flags, source={"directory": {"jsonnet": jsonnet}})
    assert (names_of(objects), objects[0]["ratio"]) == (["app3", "text", "a"], 0.1)


def test_jsonnet_has_argo_cds_standard_library_and_reads_any_bytes(tree):
    (tree.root / "app").mkdir(parents=True)
    (tree.root / "app/bytes").write_bytes(b"\0\xff")
    value = (
        "[std.all([true]), std.sum([1, 2]), std.objectRemoveKey({a: 1}, 'a'), std.sha256('')[:4], importbin 'bytes']"
    )
    tree.write(
        {"app/main.jsonnet": f"{{apiVersion: 'v1', kind: 'A', metadata: {{name: std.trim(' a ')}}, value: {value}}}"}
    )
    (made,) = tree.render()
    assert (made["metadata"]["name"], made["value"]) == ("a", [True, 3, {}, "e3b0", [0, 255]])


def test_jsonnet_is_stopped_at_its_limits(tree):
    tree.write({"app/main.jsonnet": "local f(n) = if n == 0 then 0 else f(n - 1) + f(n - 1); f(100)"})
    assert "main.jsonnet" in tree.error(env={"ARGOCD_EXEC_TIMEOUT": "1s"})
    tree.write({"app/main.jsonnet": "local f(s, n) = if n == 0 then s else f(s + s, n - 1); f('x', 40)"})
    assert "at most 1024 MiB" in tree.error()


def test_a_plugin_from_a_directory_renders(tree):
    spec = {"discover": {"fileName": "*.txt"}, "generate": {"command": ["cat", "input.txt"]}}
    plugin = {"kind": "ConfigManagementPlugin", "metadata": {"name": "p"}, "spec": spec}
    tree.write({"app/input.txt": PLAIN, "plugins/p.json": json.dumps(plugin)})
    assert tree.render("--plugin-dir", tree.root / "plugins") == [yaml.safe_load(PLAIN)]
