"""Builds what is out of date, starts a node, and runs the cases on it. Other arguments are pytest's."""

from __future__ import annotations

import argparse
import fcntl
import os
import signal
import subprocess
import sys

from lab import ROOT, MissingTool, tool

from . import cluster, images, needs, release
from .cache import HERE, WORK, say

PYTEST = [sys.executable, "-m", "pytest", "-v", "-o", f"testpaths={HERE}"]
HOLDER = cluster.RUN / "holder"


def attach(arguments: list[str]) -> int:
    if not HOLDER.exists():
        sys.exit("No node is held. Run: make test-node HOLD=1")
    return subprocess.call(["nsenter", f"--net=/proc/{HOLDER.read_text()}/ns/net", *PYTEST, *arguments], cwd=ROOT)


def build_and_run(arguments: list[str], hold: bool) -> int:
    lacking = needs.lacking()
    for sentence in lacking.values():
        say(sentence)
    # The first brings the kubelet and the rest of Kubernetes. Nothing can be fetched once the node is up.
    for name in "kube-apiserver", "kubelet", "kube-proxy", "kube-scheduler", "kubeadm", "kubectl", "etcd", "helm":
        tool(name)
    images.bases()
    local = images.small()
    built = release.current(needs.checkout("ARGOCD_SOURCE"))
    if "previous" not in lacking:
        local.append(release.previous())
    if needs.CHECKOUTS.keys() - lacking.keys():
        local.append(images.argocd())
    with cluster.up(images.disk(built.port, [built.image, f"{built.repository}@{built.digest}"], local)):
        if not hold:
            return subprocess.call([*PYTEST, *arguments], cwd=ROOT)
        try:
            HOLDER.write_text(str(os.getpid()))
            kubectl = f"{tool('kubectl')} --kubeconfig {cluster.RUN}/super-admin.conf"
            say(f"Try: nsenter -t {os.getpid()} -n {kubectl} get nodes")
            signal.pause()
        finally:
            HOLDER.unlink()
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m node", description=__doc__, allow_abbrev=False)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--hold", action="store_true", help="run no case, and keep the node up until interrupted")
    mode.add_argument("--attach", action="store_true", help="run the cases on the node that is held")
    options, arguments = parser.parse_known_args()
    if missing := needs.essentials_lacking():
        sys.exit(f"No case can run: the node needs {' and '.join(missing)}.")
    if options.attach:
        return attach(arguments)
    WORK.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"Another run uses {WORK}. End it, or set NODE_WORK to another folder.")
        try:
            return build_and_run(arguments, options.hold)
        except (MissingTool, RuntimeError, TimeoutError) as error:
            sys.exit(f"No case can run: {error}")
        except KeyboardInterrupt:
            return 130


if __name__ == "__main__":
    sys.exit(main())
