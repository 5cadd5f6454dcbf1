"""The table in docs/compatibility.md, against Argo CD's CRDs and against what Flotilla does."""

import fnmatch
import re

import pytest
import yaml

from lab import ROOT, SHARED, config_map

INSTALL = SHARED / "argocd/install"
ALIASES = {
    "source": r"^(spec|operation\.sync)\.sources?(?=\.)",
    "retry": r"^(spec\.syncPolicy|operation)\.retry(?=\.)",
}


def expand(pattern):
    group = re.search(r"\{(.*?)\}", pattern)
    if not group:
        return [pattern]
    return [name for word in group[1].split(",") for name in expand(pattern.replace(group[0], word, 1))]


def documented(kind):
    """The status of each field."""
    rows = [line.split(" | ") for line in (ROOT / "docs/compatibility.md").read_text().splitlines()]
    rows = [row for row in rows if row[0] == f"| {kind}"]
    assert {row[2] for row in rows} <= {"Supported", "Refused", "Not for these roles"}
    return {name: row[2] for row in rows for pattern in re.findall("`(.*?)`", row[1]) for name in expand(pattern)}


def inputs(kind):
    """The schemas of what users write."""
    crd = yaml.load((INSTALL / f"{kind.lower()}-crd.yaml").read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    return {name: schema for name, schema in fields.items() if name not in ("apiVersion", "kind", "metadata", "status")}


def leaves(schema, path):
    if "items" in schema:
        return leaves(schema["items"], path)
    if "properties" in schema:
        return [leaf for name, member in schema["properties"].items() for leaf in leaves(member, f"{path}.{name}")]
    for alias, pattern in ALIASES.items():
        path = re.sub(pattern, alias, path)
    return [path]


def with_every_field(schema):
    if "items" in schema:
        return [with_every_field(schema["items"])]
    if "properties" in schema:
        return {name: with_every_field(member) for name, member in schema["properties"].items()}
    return {"boolean": True, "integer": 1, "object": {}}.get(schema.get("type"), "x")


@pytest.mark.shared
@pytest.mark.parametrize("kind", ["Application", "AppProject"])
def test_the_table_has_the_fields_of_the_crd_and_no_others(kind):
    fields = {leaf for name, schema in inputs(kind).items() for leaf in leaves(schema, name)}
    rows = {pattern: fnmatch.filter(fields, pattern) for pattern in documented(kind)}
    assert [pattern for pattern, matched in rows.items() if not matched] == []
    assert fields - {field for matched in rows.values() for field in matched} == set()


@pytest.mark.shared
def test_the_table_has_the_keys_that_argocd_ships():
    shipped = yaml.safe_load((INSTALL / "argocd-cm.yaml").read_text())["data"]
    assert shipped.keys() == {key for pattern in documented("argocd-cm") for key in fnmatch.filter(shipped, pattern)}


@pytest.mark.parametrize("kind", ["Application", "AppProject", "argocd-cm"])
def test_code_reads_each_supported_field(kind):
    """Files that only list or carry fields do not count."""
    carriers = ("known_fields.c", "override.c")
    files = [file for file in ROOT.glob("src/*/*.[ch]") if file.name not in carriers and file.parent.name != "rpc"]
    words = {word for file in files for word in re.findall(r'(?<=[".])\w+(?=[".])', file.read_text())}
    supported = [name for name, status in documented(kind).items() if status == "Supported"]
    by_variable = [name for name in supported if name.startswith("timeout.")]
    assert [n for n in supported if n.removesuffix(".*").split(".")[-1] not in words and n not in by_variable] == []


@pytest.mark.shared
def test_every_field_of_the_crds_is_known_and_the_hydrator_is_refused(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    everything = {name: with_every_field(schema) for name, schema in inputs("Application").items()}
    hydrator = everything["spec"].pop("sourceHydrator")
    lab.project("x", **with_every_field(inputs("AppProject")["spec"]))
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "everything"}}
    lab.create("applications", header | everything)
    lab.app("hydrated", repo, "app", sourceHydrator=hydrator)
    lab.up()
    for name in ("everything", "hydrated"):
        lab.wait(f"a verdict on {name}", lambda name=name: lab.conditions(name))
    # An unknown field of the Application or its Project would be reported in place of this.
    assert list(lab.conditions("everything")) == ["InvalidSpecError"]
    assert "Flotilla knows" not in str(lab.status("everything", "conditions"))
    assert "spec.sourceHydrator is not supported" in lab.conditions("hydrated")["InvalidSpecError"]
    assert lab.items("configmaps") == []
