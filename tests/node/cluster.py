"""Starts the node's cluster. Only the kubelet's side is in the guest: the rest runs beside it, at native speed."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import Api, Process, dig, listening, tool
from lab.audit import POLICY
from lab.tools import folder_of

from . import guest
from .cache import WORK, run, say

RUN = WORK / "run"
HOST, GUEST, API_PORT = "10.0.2.2", "10.0.2.15", 6443
PODS, SERVICES = "10.244.0.0/24", "10.96.0.0/16"
CLONE_NEWNET = 0x40000000

COREFILE = f"""
cluster.local {{
    bind {HOST}
    kubernetes {{
        kubeconfig super-admin.conf kubernetes-super-admin@kubernetes
    }}
}}
. {{
    bind {HOST}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""
# What Pods reach on the host, by the Service's name.
HOST_SERVICES = {
    "dns": ("10.96.0.10", [(53, "UDP"), (53, "TCP")]),
    "sources": ("10.96.0.11", [(9418, "TCP"), (8080, "TCP"), (5000, "TCP")]),
}


def connect() -> Api:
    return Api(API_PORT, RUN / "pki/ca.crt", (RUN / "tokens").read_text().partition(",")[0])


def isolate() -> None:
    """Moves this process to a network of its own, whose only link leads to the guest, and which ends with it."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "could not make a network namespace")
    commands = ["link set lo up", "tuntap add tap0 mode tap", f"address add {HOST}/24 dev tap0", "link set tap0 up"]
    run("ip", "-batch", "-", input="\n".join([*commands, f"route add {PODS} via {GUEST}"]) + "\n")


def _make_credentials() -> None:
    version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    node = version | {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": HOST},
        "nodeRegistration": {"name": "node", "criSocket": "unix:///unused"},
    }
    cluster = version | {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": run(tool("kubeadm"), "version", "-o", "short"),
        "certificatesDir": f"{RUN}/pki",
        "encryptionAlgorithm": "ECDSA-P256",
        "apiServer": {"certSANs": ["127.0.0.1"]},
        "networking": {"serviceSubnet": SERVICES},
    }
    (RUN / "kubeadm.yaml").write_text(f"{json.dumps(node)}\n---\n{json.dumps(cluster)}\n")
    for phase in ["certs", "all"], ["kubeconfig", "all", "--kubeconfig-dir", str(RUN)]:
        run(tool("kubeadm"), "init", "phase", *phase, "--config", RUN / "kubeadm.yaml")
    (RUN / "tokens").write_text(f"{secrets.token_hex(16)},test,test,system:masters\n")


def _add_host_services(api: Api) -> None:
    for name, (address, numbers) in HOST_SERVICES.items():
        ports = [{"name": f"{kind}-{port}".lower(), "port": port, "protocol": kind} for port, kind in numbers]
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
        service = {"metadata": metadata, "spec": {"clusterIP": address, "ports": ports}}
        api.create("/api/v1/namespaces/default/services", service)
        ends = {"metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": [HOST]}], "ports": ports}
        api.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", ends)


def _api_server_flags() -> list[str]:
    files = {
        "tls-cert-file": "apiserver.crt",
        "tls-private-key-file": "apiserver.key",
        "client-ca-file": "ca.crt",
        "kubelet-client-certificate": "apiserver-kubelet-client.crt",
        "kubelet-client-key": "apiserver-kubelet-client.key",
        "service-account-key-file": "sa.pub",
        "service-account-signing-key-file": "sa.key",
    }
    return [f"--{flag}=pki/{name}" for flag, name in files.items()] + [
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={HOST}",
        f"--service-cluster-ip-range={SERVICES}",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--token-auth-file=tokens",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--kubelet-preferred-address-types=InternalIP",
        "--kubelet-timeout=60s",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit/requests.log",
        "--audit-log-maxsize=10000",
    ]


@contextlib.contextmanager
def up(images: Path) -> Iterator[None]:
    """A cluster with one Ready node. Its logs stay in RUN until the next one starts."""
    coredns = folder_of("coredns", "coredns") / "coredns"
    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir(mode=0o700)
    for name in "audit", "git", "charts":
        (RUN / name).mkdir()
    (RUN / "audit.json").write_text(json.dumps(POLICY))
    (RUN / "Corefile").write_text(COREFILE)
    registry = {"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": f"{HOST}:5000"}}
    (RUN / "registry.json").write_text(json.dumps(registry))
    isolate()
    _make_credentials()

    with contextlib.ExitStack() as stack:

        def start(program: Any, *args: Any) -> Process:
            process = Process([program, *args], {"PATH": os.environ["PATH"]}, RUN / f"{Path(program).name}.log")
            stack.callback(process.kill)
            return process

        start(tool("etcd"), "--data-dir=etcd", "--unsafe-no-fsync")
        server, api = start(tool("kube-apiserver"), *_api_server_flags()), connect()

        def serves() -> bool:
            with contextlib.suppress(OSError):
                return listening(API_PORT) and api.get("/readyz") and api.get("/api/v1/namespaces/default")
            return False

        server.wait_until(serves, 300)
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:kubelet-api-admin"}
        user = {"kind": "User", "name": "kube-apiserver-kubelet-client"}
        binding = {"metadata": {"name": "kubelet-client"}, "roleRef": role, "subjects": [user]}
        api.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        _add_host_services(api)

        alone = ["--kubeconfig=super-admin.conf", "--leader-elect=false", "--secure-port=0"]
        keys = ["--root-ca-file=pki/ca.crt", "--service-account-private-key-file=pki/sa.key"]
        start(tool("kube-controller-manager"), *alone, *keys, "--node-monitor-grace-period=600s")
        start(tool("kube-scheduler"), *alone)
        start(coredns)
        start("git", "daemon", f"--listen={HOST}", "--export-all", f"--base-path={RUN}/git")
        start("/bin/busybox", "httpd", "-f", "-p", f"{HOST}:8080", "-h", "charts")
        start("docker-registry", "serve", "registry.json")

        qemu = guest.boot(RUN, images, [RUN / "kubelet.conf", RUN / "super-admin.conf", RUN / "pki/ca.crt"])
        stack.callback(qemu.kill)

        def ready() -> bool:
            conditions = dig(api.get("/api/v1/nodes/node"), "status.conditions", [])
            return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

        qemu.wait_until(ready, 900)
        say("the node is Ready")
        yield
