"""A real Kubernetes control plane on loopback, with Flotilla or Argo CD in each role. Standard library only.

One Plane serves many Labs. A Lab is one Argo CD installation on it, and ends what it started:

    def test_sync(lab):                       # outside pytest: with Plane() as plane, Lab(plane) as lab:
        repo = lab.repo()
        revision = repo.commit({"app/a.yaml": config_map("a", colour="red")})
        lab.app("a", repo, "app")             # automated, into the namespace lab.dest
        shard = lab.up()                      # or lab.repo_server(FLOTILLA) and lab.controller(ARGOCD)
        lab.wait_settled("a", revision)
        assert lab.get("configmaps", "a")["data"] == {"colour": "red"}
        assert [e.shard for e in lab.writes() if e.resource == "configmaps"] == ["up"]

A test that needs no cluster takes `workbench` instead: the same processes and repositories (roles.py), no plane.
Labs share the cluster, so name namespaces with lab.namespace("x") and cluster-scoped objects with lab.unique("x").
The label or annotation `lab/pod` tells the stand-in kubelet what becomes of a Pod: see kubelet.py.

| Variable            | Meaning                                                           |
| FLOTILLA            | The binary under test (default build/dev/flotilla)                |
| FLOTILLA_TEST_PLANE | Attach to the plane that `python3 -m lab.hold DIR` keeps up       |
| LAB_TOOLS           | Where missing tools are installed (default ~/.cache/flotilla-lab) |
| LAB_KEEP=1          | Keep logs and repositories                                        |
| LAB_LOGLEVEL        | The engines' --loglevel (default info)                            |
| LAB_OWN_CRDS=1      | Use deploy/crds even when Argo CD's are at hand                   |
"""

from .api import Api, ApiError
from .apiserver import ApiServer
from .audit import AuditEvent
from .installation import Lab
from .manifests import config_map, deployment, job, manifest
from .plane import Plane
from .process import Process
from .repo import Repo
from .roles import ARGOCD, FLOTILLA, Workbench
from .tools import ROOT, SHARED, MissingTool, flotilla_binary, tool
from .util import Json, dig, free_port, in_background, in_parallel, listening, wait_for

__all__ = [
    "ARGOCD",
    "FLOTILLA",
    "ROOT",
    "SHARED",
    "Api",
    "ApiError",
    "ApiServer",
    "AuditEvent",
    "Json",
    "Lab",
    "MissingTool",
    "Plane",
    "Process",
    "Repo",
    "Workbench",
    "config_map",
    "deployment",
    "dig",
    "flotilla_binary",
    "free_port",
    "in_background",
    "in_parallel",
    "job",
    "listening",
    "manifest",
    "tool",
    "wait_for",
]
