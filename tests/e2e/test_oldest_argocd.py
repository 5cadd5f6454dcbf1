"""Each role beside the oldest Argo CD that is supported."""

import json

import pytest

from lab import ARGOCD, FLOTILLA, config_map, deployment, dig, tool
from lab.process import http_get
from lab.versions import oldest_argocd

MANIFEST = json.dumps(json.loads(config_map("from-plugin")))


@pytest.mark.parametrize(
    ("controller", "repo_server", "sidecar"), [(ARGOCD, FLOTILLA, ARGOCD), (FLOTILLA, ARGOCD, FLOTILLA)]
)
def test_the_roles_mix_and_a_named_kustomize_is_the_one_that_runs(lab, controller, repo_server, sidecar):
    lab.argocd = oldest_argocd()
    marked = lab.dir / "marked-kustomize"
    marked.write_text(f'#!/bin/sh\n"{tool("kustomize")}" "$@" | sed s/usual/marked/\n')
    marked.chmod(0o755)
    lab.settings({"kustomize.path.marked": str(marked)})
    repo = lab.repo()
    repo.commit(
        {
            "plain/web.yaml": deployment("web"),
            "overlay/kustomization.yaml": "resources: [c.yaml]\n",
            "overlay/c.yaml": config_map("c", tool="usual"),
            "plugin/input": "",
        }
    )
    lab.app("plain", repo, "plain")
    lab.app("overlay", repo, "overlay", source={"kustomize": {"version": "marked"}})
    lab.app("unknown", repo, "overlay", source={"kustomize": {"version": "v0"}})
    lab.app("plugin", repo, "plugin", source={"plugin": {"name": "echo"}})
    lab.cmp_server(sidecar, "echo", {"generate": {"command": ["echo", MANIFEST]}})
    lab.repo_server(repo_server)
    lab.controller(controller, redis=True)
    server = lab.argocd_server()
    for name in ("plain", "overlay", "plugin"):
        lab.wait_settled(name)
    assert lab.get("configmaps", "c")["data"] == {"tool": "marked"}
    assert lab.get("configmaps", "from-plugin")
    lab.wait("the refusal", lambda: "v0 is not registered" in lab.conditions("unknown").get("ComparisonError", ""))

    def kinds_in_the_ui():
        tree = json.loads(http_get(server.port, "/api/v1/applications/plain/resource-tree"))
        return sorted(node["kind"] for node in dig(tree, "nodes", []))

    lab.wait("the tree", lambda: kinds_in_the_ui() == ["Deployment", "Pod", "ReplicaSet"])
