"""The control plane: etcd, kube-apiserver, kube-controller-manager and the stand-in kubelet."""

from __future__ import annotations

import json
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from . import audit
from .api import Api, resource_path
from .apiserver import ApiServer, make_certificate
from .kubelet import start_kubelet
from .process import Process
from .tools import ROOT, argocd_install, require, tool
from .util import Json, dig, discard, free_port, replace_file, wait_for

STATE_FILE = "plane.json"
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,garbagecollector,namespace,ttl-after-finished,"
    "clusterrole-aggregation,pvc-protection,resourcequota"
)
# Flotilla has no use for ApplicationSets, but argocd-server does not start without their CRD.
APPLICATION_SET_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "applicationsets.argoproj.io"},
    "spec": {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "ApplicationSet", "plural": "applicationsets"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


class Plane:
    """Runs for the length of a `with` block. With attach=True it is the one already running in `directory`."""

    def __init__(self, directory: Path | None = None, *, attach: bool = False, audited: bool = True) -> None:
        self.dir = (directory or Path(tempfile.mkdtemp(prefix="plane-"))).resolve()
        self.attached, self.audit_dir = attach, self.dir / "audit"
        self._exit = ExitStack()
        if not directory:
            self._exit.callback(discard, self.dir)
        self._state: Json = (
            json.loads((self.dir / STATE_FILE).read_text())
            if attach
            else {"token": secrets.token_hex(16), "etcd_port": free_port(), "api_port": free_port(), "audited": audited}
        )
        self.token: str = self._state["token"]
        self.etcd_url = f"http://127.0.0.1:{self._state['etcd_port']}"
        self.kubeconfig = self.dir / "kubeconfig"

    def __enter__(self) -> Plane:
        try:
            require("etcd", "kube-apiserver", "kube-controller-manager", "openssl")
            self.apiserver = self._apiserver(self.dir / "apiserver", self._state["api_port"])
            if not self.attached:
                self._start()
        except BaseException:
            self._exit.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def api(self) -> Api:
        return self.apiserver.api

    def another_apiserver(self, directory: Path) -> ApiServer:
        """A further API server on the same etcd, not yet started. The caller kills it."""
        return self._apiserver(directory, free_port())

    def _apiserver(self, directory: Path, port: int) -> ApiServer:
        flags = [
            f"--etcd-servers={self.etcd_url}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.dir}/accounts.crt",
            f"--service-account-signing-key-file={self.dir}/accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount",
            "--allow-privileged",
        ]
        if self._state["audited"]:
            flags += [
                f"--audit-policy-file={self.audit_dir}/policy.json",
                "--audit-log-maxsize=100000",
                f"--audit-log-path={self.audit_dir}/{port}.log",
            ]
        return ApiServer(directory, port, self.token, flags)

    def _run(self, name: str, *flags: Any) -> Process:
        process = Process([tool(name), *flags], {}, self.dir / f"{name}.log")
        self._exit.callback(process.kill)
        return process

    def _start(self) -> None:
        self.audit_dir.mkdir()
        (self.audit_dir / "policy.json").write_text(json.dumps(audit.POLICY))
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        make_certificate(self.dir / "accounts.key", self.dir / "accounts.crt")
        self.apiserver.write_kubeconfig(self.kubeconfig, {"token": self.token})
        peer = f"http://127.0.0.1:{free_port()}"
        self.etcd = self._run(
            "etcd",
            f"--data-dir={self.dir}/etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
        )
        self._exit.callback(self.apiserver.kill)
        self.apiserver.start()
        self._install_crds()
        self.controller_manager = self._run(
            "kube-controller-manager",
            "--kubeconfig",
            self.kubeconfig,
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            f"--controllers={CONTROLLERS}",
        )
        self._exit.callback(start_kubelet(self.api).stop)
        replace_file(self.dir / STATE_FILE, json.dumps(self._state))
        self._exit.callback((self.dir / STATE_FILE).unlink)

    def _install_crds(self) -> None:
        real = argocd_install()
        folder = real or ROOT / "deploy/crds"
        for kind in ("application", "appproject", "applicationset"):
            file = folder / f"{kind}-crd.yaml"
            self.api.apply(
                resource_path("customresourcedefinitions", name=f"{kind}s.argoproj.io"),
                file.read_text() if file.exists() else APPLICATION_SET_CRD,
            )
        wait_for(
            "CRDs",
            lambda: (
                {"applications", "appprojects", "applicationsets"}
                <= {resource["name"] for resource in dig(self.api.get("/apis/argoproj.io/v1alpha1"), "resources", [])}
            ),
        )
