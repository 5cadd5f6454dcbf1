"""Private sources through the whole product: beside Argo CD's repo-server, and from Secrets to the cluster."""

import json

import pytest

from lab import ARGOCD, FLOTILLA, Workbench, config_map
from lab.grpc import GrpcError, call
from lab.sources import IMAGE_LAYER, LOGIN, Registry, Sshd, basic, git_backend, tarball


def chart(version):
    about = json.dumps({"apiVersion": "v2", "name": "web", "version": version})
    return tarball({"web/Chart.yaml": about, "web/templates/a.yaml": config_map("chart", version=version)})


def test_both_engines_fetch_the_same(workbench, authority, serve):
    authority.trust()
    sshd, registry, library, repo = Sshd(workbench), Registry(workbench), workbench.repo("lib"), workbench.repo()
    sshd.trust()
    pinned = library.commit({"b.yaml": config_map("library")})
    repo.commit({"a.yaml": config_map("old")})
    repo.git("tag", "-a", "-m", "x", "v1.4.0")
    repo.commit({"a.yaml": config_map("new"), ".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{pinned},lib")
    repo.git("commit", "-q", "-m", "submodule")
    registry.push("app", "1.2.0", (IMAGE_LAYER, tarball({"a.yaml": config_map("artifact")})))
    entries = [{"name": "web", "apiVersion": "v2", "version": v, "urls": [f"{v}.tgz"]} for v in ("1.0.0", "1.1.0")]
    site = {f"/{entry['urls'][0]}": chart(entry["version"]) for entry in entries}
    site["/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": {"web": entries}}).encode()

    https = {"repo": f"{serve(git_backend(workbench, basic()), authority).url}/repo"} | LOGIN
    helm = {"repo": serve(lambda request: (200, {}, site[request.path]), authority).url, "type": "helm"}
    oci = {"repo": f"oci://{registry.host}/app", "type": "oci", "insecureOCIForceHttp": True} | LOGIN
    everything = {"path": ".", "directory": {"recurse": True}}
    cases = [
        (https, "HEAD", everything),
        (https, "1.x", everything),
        (https, repo.git("rev-parse", "--short", "v1.4.0^{}"), everything),
        (https | {"depth": 1}, "main", everything),
        ({"repo": f"{sshd.url}/repo", "sshPrivateKey": sshd.key}, "main", everything),
        (helm, "1.0.0", {"chart": "web"}),
        (helm, "^1", {"chart": "web"}),
        (oci, "1.x", {"path": "."}),
    ]

    def render(bench, repository, revision, source):
        source = {"repoURL": repository["repo"], "targetRevision": revision} | source
        reply = call(bench, "GenerateManifest", {"repo": repository, "source": source, "appName": "a"})
        return reply["revision"], [json.loads(text) for text in reply["manifests"]]

    workbench.repo_server(FLOTILLA)
    with Workbench() as stock:
        trust = {name: workbench.env[name] for name in ("ARGOCD_SSH_DATA_PATH", "ARGOCD_TLS_DATA_PATH")}
        stock.repo_server(ARGOCD, env=trust)
        for case in cases:
            assert render(workbench, *case) == render(stock, *case)
    with pytest.raises(GrpcError, match="authentication required"):
        render(workbench, {"repo": https["repo"]}, repo.git("rev-parse", "HEAD"), everything)


def test_secrets_admit_only_their_own_project(lab, serve):
    repo = lab.repo()
    revision = repo.commit({"app/a.yaml": config_map("private")})
    repo.url = f"{serve(git_backend(lab, basic())).url}/repo"
    lab.project("insiders")
    lab.secret("own", {"url": repo.url, "project": "insiders"} | LOGIN, "repository")
    lab.app("inside", repo, "app", project="insiders")
    shard = lab.up()
    lab.wait_settled("inside", revision)

    lab.app("outside", repo, "app", lab.namespace("outside"), source={"targetRevision": revision})
    lab.wait("a refusal", lambda: "authentication required" in lab.conditions("outside").get("ComparisonError", ""))
    lab.secret("template", {"url": repo.url.removesuffix("repo")} | LOGIN, "repo-creds")
    lab.refresh("outside")
    lab.wait_settled("outside", revision)
    assert LOGIN["password"] not in shard.output() + json.dumps(lab.items("applications", lab.ns))
