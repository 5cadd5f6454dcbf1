"""The limits of docs/limits.md on repositories and rendering. Large inputs pass and worse ones are refused, within caps
on memory and CPU time that the kernel enforces. Sanitizers do not run under such caps, so this is the release build."""

import gzip
import json
import os
import subprocess
import tarfile

import pytest
from render_client import CHART, names_of

from lab import ROOT, config_map
from lab.grpc import GrpcError, call
from lab.tools import require

RELEASE = ROOT / "build/flotilla"
MIB = 1 << 20
# For each process, tools included.
CAPS = ["prlimit", f"--data={512 * MIB}", "--cpu=10", "--core=0"]
CHART_FILE = {"Chart.yaml": CHART.format(name="app")}
HOG = "local f(s, n) = if n == 0 then s else f(s + s, n - 1); f('x', 40)"

pytestmark = pytest.mark.skipif(not RELEASE.exists(), reason="needs `make`")


def doublings(count):
    """YAML whose last anchor expands to 2 ** count values."""
    return "k0: &k0 [x, x]\n" + "".join(f"k{n}: &k{n} [*k{n - 1}, *k{n - 1}]\n" for n in range(1, count))


def nested(levels):
    return f"kind: Deep\nspec: {'[' * (levels - 1)}{']' * (levels - 1)}\n"


@pytest.fixture
def app(workbench):
    require("helm", "kustomize")
    (workbench.dir / "app").mkdir()
    return workbench.dir / "app"


@pytest.fixture
def render(workbench, app):
    """Writes the files, and gives the objects, or the message of a refusal."""

    def run(files, *flags):
        for name, text in files.items():
            (app / name).parent.mkdir(parents=True, exist_ok=True)
            (app / name).write_text(text)
        done = workbench.run(*CAPS, RELEASE, "render", app, "-o", "json", *flags, check=False)
        return done.stderr if done.returncode else json.loads(done.stdout)

    return run


def test_a_crd_of_one_and_a_half_mib_passes(render):
    fields = "".join(f"  field{n}:\n    type: string\n    description: One of many fields.\n" for n in range(25_000))
    assert len(fields) > 1.5 * MIB
    (crd,) = render({"crd.yaml": f"kind: CustomResourceDefinition\nspec:\n{fields}"})
    assert len(crd["spec"]) == 25_000


def test_a_chart_with_5000_objects_passes(render):
    template = "{{ range until 5000 }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: n{{ . }}\n{{ end }}"
    assert set(names_of(render(CHART_FILE | {"templates/all.yaml": template}))) == {f"n{n}" for n in range(5000)}


def test_brackets_and_commas_in_a_string_are_not_values(render):
    text = '\\"[{,' * MIB
    assert [item["data"]["text"] for item in render({"a.json": config_map("a", text=text)})] == [text]


def test_nesting_passes_up_to_its_limit(render):
    assert len(render({"a.yaml": nested(200), "d/" * 127 + "a.yaml": config_map("a")}, "--recurse")) == 2
    assert "nesting exceeds the limit of 200 levels" in render({"a.yaml": nested(201)})
    assert "nested more than 128 directories deep" in render({"d/" * 128 + "a.yaml": ""}, "--recurse")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "[" * (9 * MIB), "nesting exceeds the limit of 200 levels"),
        ("a.yaml", doublings(40), "aliases exceeds the limit of 64 MiB"),
        ("kustomization.yaml", doublings(40), "aliases exceeds the limit of 64 MiB"),
        ("a.yaml", "a: [" + "{}," * (3 * MIB) + "]", "the limit of 1000000 values"),
        ("a.yaml", '{"a": [' + "{}," * (3 * MIB) + "1]}", "the limit of 1000000 values"),
        ("a.json", '{"a": [' + "{}," * (3 * MIB) + "1]}", "the limit of 1000000 values"),
        ("a.jsonnet", HOG, "a program may use at most 1024 MiB"),
    ],
    ids=["nesting", "aliases", "aliases in a kustomization", "dense", "dense JSON as YAML", "dense JSON", "jsonnet"],
)
def test_a_small_file_that_explodes_is_refused(render, name, text, message):
    assert message in render({name: text})


@pytest.mark.parametrize(
    ("name", "size", "limit"),
    [
        ("a.yaml", 11 * MIB, 10_000_000),
        ("a.yaml", 64 << 30, 100 * MIB),
        ("a.jsonnet", 64 << 30, 100 * MIB),
        ("kustomization.yaml", 64 << 30, 4 * MIB),
        ("Chart.yaml", 64 << 30, 4 * MIB),
        (".argocd-source.yaml", 64 << 30, 4 * MIB),
    ],
)
def test_a_huge_file_is_refused(render, app, name, size, limit):
    (app / name).touch()
    os.truncate(app / name, size)
    message = render({})
    assert name in message and f" {limit} bytes" in message


def test_endless_output_of_a_tool_is_refused(workbench, render):
    tool = workbench.dir / "home/kustomize"
    tool.write_text("#!/bin/sh\nexec yes\n")
    tool.chmod(0o755)
    workbench.env["PATH"] = f"{tool.parent}:{workbench.env['PATH']}"
    message = render({"kustomization.yaml": "resources: []"})
    assert "`kustomize build`" in message and str(100 * MIB) in message


def test_a_symlink_loop_is_refused(render, app):
    (app / "again").symlink_to(".")
    assert names_of(render({"a.yaml": config_map("a")}, "--recurse")) == ["a"]
    (app / "loop.yaml").symlink_to("loop.yaml")
    assert "loop.yaml: too many levels of symbolic links" in render({})


def test_the_expansions_of_many_kustomizations_do_not_add_up(render):
    bases = {f"{n}/kustomization.yaml": doublings(15) for n in range(96)}
    message = render(bases | {"kustomization.yaml": f"resources: {[str(n) for n in range(96)]}"})
    assert "`kustomize build`" in message and "invalid Kustomization" in message


class Server:
    """A capped repo-server, and a repository that is written tree by tree, so that one object can appear many times."""

    def __init__(self, workbench):
        self.workbench, self.repo = workbench, workbench.repo()
        workbench.launcher = CAPS
        workbench.repo_server(str(RELEASE))

    def git(self, *args, text):
        argv = ["git", "-C", self.repo.path, *args]
        return subprocess.check_output(argv, input=text, text=True, env=self.workbench.env).strip()

    def file(self, text):
        return "100644 blob " + self.git("hash-object", "-w", "--stdin", text=text)

    def tree(self, entries):
        listing = "".join(f"{entry}\t{name}\n" for name, entry in entries.items())
        return "040000 tree " + self.git("mktree", "--missing", text=listing)

    def repeat(self, entry, levels, prefix=""):
        """10 ** levels times."""
        for _ in range(levels):
            entry = self.tree({f"{prefix}{n}": entry for n in range(10)})
        return entry

    def commit(self, tree):
        commit = self.repo.git("commit-tree", "-m", "limits", tree.split()[2])
        self.repo.git("branch", "-f", commit[:12], commit)
        return commit

    def ask(self, tree, method="GenerateManifest", **source):
        request = {
            "repo": {"repo": self.repo.url},
            "source": {"path": ".", "targetRevision": self.commit(tree)} | source,
        }
        return call(self.workbench, method, request, flags=("-insecure", f"-max-msg-sz={100 * MIB}"))

    def refusal(self, *args, **source):
        with pytest.raises(GrpcError) as refused:
            self.ask(*args, **source)
        return refused.value.message


@pytest.fixture
def server(workbench):
    return Server(workbench)


def test_a_directory_of_40000_files_passes(server):
    wide = server.tree(dict.fromkeys((f"object-{n}.yaml" for n in range(40_000)), server.file(config_map("a"))))
    assert len(server.ask(wide)["manifests"]) == 40_000


def test_a_tree_that_repeats_itself_is_refused(server):
    leaf = server.tree({"a.yaml": server.file(config_map("a"))})
    for prefix in ("", "x" * 400):
        bomb = server.repeat(leaf, 9, prefix)
        assert "more than 1000000 files" in server.refusal(bomb, directory={"recurse": True})
    assert len(server.ask(leaf)["manifests"]) == 1


def test_a_huge_listing_is_refused(server):
    names = (f"{n:04}" + "x" * 4000 for n in range(8400))
    huge = server.tree(dict.fromkeys(names, server.file("")))
    assert f"huge: larger than {32 * MIB} bytes" in server.refusal(server.tree({"huge": huge}))


def test_repeated_attributes_are_refused(server):
    leaf = server.tree({".gitattributes": server.file("#" * MIB)})
    assert ".gitattributes files exceed 4194304 bytes" in server.refusal(server.repeat(leaf, 5))


def test_nested_submodules_count_together(server):
    modules = "".join(f'[submodule "{n}"]\npath = {n}\nurl = {server.repo.url}\n' for n in range(16))
    tree = server.tree({"a.yaml": server.file(config_map("a"))})
    trees = []
    for _ in range(2):
        links = dict.fromkeys(map(str, range(16)), f"160000 commit {server.commit(tree)}")
        trees.append(tree := server.tree(links | {".gitmodules": server.file(modules)}))
    assert "more than 256 submodules" in server.refusal(trees[1])
    assert len(server.ask(trees[0], directory={"recurse": True})["manifests"]) == 16


def test_values_whose_names_explode_are_refused(server):
    values = f"? {'k' * MIB}\n: {[0] * 100_000}\n"
    chart = server.tree({"Chart.yaml": server.file(CHART_FILE["Chart.yaml"]), "values.yaml": server.file(values)})
    assert "values.yaml: the names of the parameters exceed 16 MiB" in server.refusal(chart, "GetAppDetails")


def test_an_archive_bomb_is_refused(workbench, server, serve):
    header = tarfile.TarInfo("web/zeros")
    header.size = 4 << 30
    bomb = gzip.compress(header.tobuf()) + gzip.compress(bytes(16 * MIB)) * 257
    index = b"entries: {web: [{version: 1.0.0, urls: [web.tgz]}]}"
    site = serve(lambda request: (200, {}, index if request.path == "/index.yaml" else bomb))
    request = {"repo": {"repo": site.url}, "source": {"chart": "web", "targetRevision": "1.0.0"}}
    with pytest.raises(GrpcError, match="more than 1000000000 bytes"):
        call(workbench, "GenerateManifest", request)
