"""Finds the programs that the lab runs, and installs the missing ones from conda-forge."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TOOLS = Path(os.environ.get("LAB_TOOLS", Path.home() / ".cache/flotilla-lab"))
PACKAGES = {
    "actionlint": "actionlint",
    "argocd": "argocd-cli=3.4.3",
    "etcd": "etcd",
    "etcdctl": "etcd",
    "grpcurl": "grpcurl",
    "helm": "kubernetes-helm=3",
    "kube-apiserver": "kubernetes-server=1.34",
    "kube-controller-manager": "kubernetes-server=1.34",
    "kubectl": "kubernetes-client=1.34",
    "kustomize": "kustomize",
    "openssl": "openssl",
    "redis-cli": "redis-server",
    "redis-server": "redis-server",
}


class MissingTool(RuntimeError):
    pass


def search_path() -> str:
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), str(TOOLS / "bin")]
    return os.pathsep.join(folder for folder in folders if folder)


def _missing(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not shutil.which(name, path=search_path())]


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    TOOLS.parent.mkdir(parents=True, exist_ok=True)
    with TOOLS.with_name(f"{TOOLS.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(names: list[str], packages: list[str], prefix: Path) -> None:
    installer = next((name for name in ("micromamba", "mamba", "conda") if shutil.which(name)), None)
    if not installer:
        raise MissingTool(
            f"{', '.join(names)}: not in PATH or KUBEBUILDER_ASSETS. Put them there, or install "
            "micromamba (or mamba, or conda), and the lab will fetch them from conda-forge."
        )
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
    verb = "install" if (prefix / "conda-meta").exists() else "create"
    argv = [installer, verb, "-y", "-q", "-p", str(prefix), "--override-channels", "-c", "conda-forge", *packages]
    if subprocess.run(argv, stdout=sys.stderr, check=False).returncode:
        raise MissingTool(f"{' '.join(argv)} failed")


def require(*names: str) -> None:
    """Make sure that these programs are on search_path()."""
    if unknown := [name for name in _missing(names) if name not in PACKAGES]:
        raise MissingTool(f"{', '.join(unknown)}: not in PATH; see scripts/packages.txt")
    if not _missing(names):
        return
    with _locked():
        if missing := _missing(names):
            _install(missing, sorted({PACKAGES[name] for name in missing}), TOOLS)


def tool(name: str) -> str:
    """The path of a program, installed first if need be."""
    require(name)
    return shutil.which(name, path=search_path()) or name


def folder_of(package: str, program: str) -> Path:
    """The folder of a program from a package such as "kubernetes-helm=4", which is kept off search_path()."""
    prefix = TOOLS.with_name(f"{TOOLS.name}-{package.replace('=', '-')}")
    with _locked():
        if not (prefix / "bin" / program).exists():
            _install([program], [package], prefix)
    return prefix / "bin"


def flotilla_binary() -> Path:
    path = Path(os.environ.get("FLOTILLA", ROOT / "build/dev/flotilla")).resolve()
    if not path.exists():
        raise MissingTool(f"{path} does not exist: run `make dev`, or set FLOTILLA")
    return path


def argocd_install() -> Path | None:
    """The folder of Argo CD's real CRDs and argocd-cm, if it is at hand."""
    folder = SHARED / "argocd/install"
    return folder if folder.is_dir() and not os.environ.get("LAB_OWN_CRDS") else None
