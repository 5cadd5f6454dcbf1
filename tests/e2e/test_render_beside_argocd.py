"""Awkward sources give the same manifests, or fail alike, on Argo CD's repo-server and on ours."""

import json

import pytest
from render_client import chart

from lab import ARGOCD, FLOTILLA, Workbench, config_map, deployment
from lab.grpc import GrpcError, call

HEAD = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"
SCALARS = "[yes, No, ~, 0644, 0o17, 089, 0x1F, 1_0, 1e3, 1.0, .1, 1e21, 1e-7, 1:30, 2001-12-14, !x 1, !!binary aGk=]"
GLOBBED = ["a/b/1.yaml", "a/2.yaml", "a-b/3.yaml", "b/4.yaml", "z.yaml", "0.yaml"]
# Each pair of files sets one key, so the result shows the whole order in which they were applied.
ORDER = {f"v/{name}": json.dumps({" ".join(sorted([name, other])): name for other in GLOBBED}) for name in GLOBBED}
COMPONENT = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namePrefix: c-}"
KUSTOMIZED = {"kustomization.yaml": "resources: [d.yaml]\n", "d.yaml": deployment("web", image="web:1")}
JSONNET = "{apiVersion: 'v1', kind: 'Thing', metadata: {name: import 'n.libsonnet'}, n: [0.1, 1e3, 1 / 3]}"

# name: (files, the source's block, whether it renders)
CASES = {
    "scalars": ({"a.yaml": HEAD + f"v: {SCALARS}\nk: {{1: a, on: b, 1.5: c, d: 1, d: 2}}"}, {}, True),
    "merges": ({"a.yaml": HEAD + "a: &a {p: 1}\nb: {p: 0, <<: [*a, {p: 2, q: 2}], r: 3}\n"}, {}, True),
    "encodings": ({"a.yaml": ("\ufeff" + HEAD).encode("utf-16-le"), "b.json": "\ufeff" + config_map("b")}, {}, True),
    "lists": ({"a.yaml": f"apiVersion: v1\nkind: XList\nitems: [{config_map('x')}]\n---\n{HEAD}items:"}, {}, True),
    "series": ({"a.yaml": config_map("a") + config_map("b"), "b.yaml": f"---\n# c\n---\n{HEAD}---\n"}, {}, True),
    "others": (
        {"a.yaml": HEAD, "values.yaml": "a: 1", "t.yaml": "{{ x }}: [", "l.yml": "- a", "A.YAML": HEAD},
        {},
        True,
    ),
    "second-bad": ({"a.yaml": HEAD + "---\na: 1\n"}, {}, False),
    "infinite": ({"a.yaml": HEAD + "v: .inf\n"}, {}, False),
    "two-objects": ({"a.json": config_map("a") + config_map("b")}, {}, False),
    "number-annotation": ({"a.yaml": HEAD.replace("name: a", "name: a, annotations: {n1: 1}")}, {}, False),
    "walk": (
        {f"{name}.yaml": config_map(name) for name in ("a", "a/x", "a-b", "b/skip", ".c/y")},
        {"directory": {"recurse": True, "exclude": "{b/*,none}", "include": "[!z]*"}},
        True,
    ),
    "jsonnet": (
        {"m.jsonnet": JSONNET, "l1/n.libsonnet": "'one'", "l2/n.libsonnet": "'two'"},
        {"directory": {"jsonnet": {"libs": ["jsonnet/l1", "jsonnet/l2"]}}},
        True,
    ),
    "glob-deep": (chart(".") | ORDER, {"helm": {"valueFiles": ["v/**/*.yaml"]}}, True),
    "glob-named": (chart(".") | ORDER, {"helm": {"valueFiles": ["v/b/4.yaml", "v/*/*.yaml", "v/a/2.yaml"]}}, True),
    "parameters": (
        chart(".") | {"f": "text\n", ".argocd-source-demo.yaml": "helm: {releaseName: other}"},
        {
            "helm": {
                "values": "a: 1",
                "fileParameters": [{"name": "f", "path": "/parameters/f"}],
                "parameters": [
                    {"name": "a", "value": "s", "forceString": True},
                    {"name": "a", "value": "2"},
                    {"name": "b[1].c", "value": "x,y\\,z ${ARGOCD_APP_SOURCE_PATH}$NONE $ $$"},
                ],
            }
        },
        True,
    ),
    "both-markers": (chart(".") | KUSTOMIZED, {}, True),
    "kustomized": (
        KUSTOMIZED | {"c/kustomization.yaml": COMPONENT},
        {
            "kustomize": {
                "nameSuffix": "-s",
                "namespace": "n1",
                "images": ["web:$ARGOCD_APP_REVISION_SHORT_8"],
                "commonLabels": {"a": "$ARGOCD_APP_NAME", "b": "1"},
                "commonAnnotations": {"url": "https://x/$ARGOCD_APP_NAME,y"},
                "commonAnnotationsEnvsubst": True,
                "components": ["c"],
            }
        },
        True,
    ),
}


@pytest.fixture(scope="module")
def engines():
    with Workbench() as stock, Workbench() as ours:
        repo = stock.repo()
        repo.commit({f"{case}/{name}": text for case, (files, _, _) in CASES.items() for name, text in files.items()})
        stock.repo_server(ARGOCD)
        ours.repo_server(FLOTILLA)
        yield stock, ours, repo


def manifests(bench, repo, path, block):
    request = {
        "repo": {"repo": repo.url},
        "source": {"repoURL": repo.url, "path": path} | block,
        "appName": "demo",
        "namespace": "there",
        "appLabelKey": "app.kubernetes.io/instance",
        "kubeVersion": "v1.31.2+x",
    }
    try:
        return [json.loads(text) for text in call(bench, "GenerateManifest", request).get("manifests", [])]
    except GrpcError as error:
        print(error)
        return None


@pytest.mark.parametrize("case", CASES)
def test_same_as_argo_cd(engines, case):
    stock, ours, repo = engines
    _, block, renders = CASES[case]
    expected = manifests(stock, repo, case, block)
    assert bool(expected) == renders
    assert manifests(ours, repo, case, block) == expected
