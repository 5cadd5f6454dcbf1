"""The images that stand in for published ones, and the disk on which the node finds every image."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lab import ROOT, Process, listening, tool
from lab.tools import folder_of

from . import guest
from .cache import WORK, cached, make_disk, run

DEBIAN = "debian:12-slim"
BUSYBOX, PAUSE, ARGOCD = "localhost/busybox:1", "localhost/pause:1", "localhost/argocd:stock"


def buildah_env() -> dict[str, str]:
    """Buildah keeps its images apart from the user's, and makes no cgroup or network."""
    settings = WORK / "storage.conf"
    settings.write_text(f'[storage]\ndriver="overlay"\ngraphroot="{WORK}/buildah"\nrunroot="{WORK}/buildah-run"\n')
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(Path.home()),
        "CONTAINERS_STORAGE_CONF": str(settings),
        "BUILDAH_ISOLATION": "chroot",
    }


def buildah(*args: Any) -> str:
    return run("buildah", *args, env=buildah_env())


def assemble(name: str, base: str, fill: Callable[[str, Path], None]) -> None:
    """Makes the image, unless Buildah has it. fill() gets a container of the base, and its files."""
    with contextlib.suppress(RuntimeError):
        buildah("inspect", "--type", "image", name)
        return
    container = buildah("from", "--pull-never", base)
    try:
        fill(container, Path(buildah("mount", container)))
        buildah("commit", "--format", "docker", container, name)
    finally:
        buildah("rm", container)


def bases() -> None:
    """The Dockerfile's two base images, from Debian's and conda-forge's packages, so that no registry is needed."""

    def debian(container: str, root: Path) -> None:
        slim = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("man", "locale", "doc")]
        slim.append("--dpkgopt=path-include=/usr/share/doc/*/copyright")
        run("mmdebstrap", "--variant=minbase", *slim, "bookworm", root)
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        buildah("config", "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)

    def miniforge(container: str, root: Path) -> None:
        place = ["-p", root / "opt/conda", "--relocate-prefix", "/opt/conda", "--always-copy"]
        run("micromamba", "create", "-y", *place, "--override-channels", "-c", "conda-forge", "conda")
        # For a network with a CA of its own. The final image takes nothing from this file.
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "opt/ca.crt")
        path = "PATH=/opt/conda/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        buildah("config", "--env", path, "--env", "CONDA_SSL_VERIFY=/opt/ca.crt", container)

    assemble(f"localhost/{DEBIAN}", "scratch", debian)
    for name in re.findall(r"^FROM (\S*miniforge\S*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
        assemble(f"localhost/{name}", DEBIAN, miniforge)


def small() -> list[str]:
    def busybox(container: str, root: Path) -> None:
        for folder in "bin", "tmp":
            (root / folder).mkdir()
        shutil.copy("/bin/busybox", root / "bin")
        for applet in set(run("/bin/busybox", "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        buildah("config", "--env", "PATH=/bin", container)

    def pause(container: str, _: Path) -> None:
        # As process 1, a bare `sleep` would ignore SIGTERM.
        command = '["/bin/sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]'
        buildah("config", "--user", "65535", "--entrypoint", command, container)

    assemble(BUSYBOX, "scratch", busybox)
    assemble(PAUSE, BUSYBOX, pause)
    return [BUSYBOX, PAUSE]


def argocd() -> str:
    """Argo CD's own binary, from conda-forge, laid out as its manifests expect. It is the image of Redis too."""

    def fill(container: str, root: Path) -> None:
        script = """
            groupadd --gid 999 argocd && useradd --system --uid 999 --gid 999 --create-home argocd
            apt-get update && apt-get install -y --no-install-recommends tini git redis-server
        """
        buildah("run", container, "sh", "-ec", script)
        shutil.copy(tool("argocd"), root / "usr/local/bin/argocd")
        # copyutil needs a later one than Debian 12's.
        shutil.copy(folder_of("coreutils=9.11", "cp") / "cp", root / "usr/bin/cp")
        for role in "repo-server", "cmp-server", "application-controller":
            (root / f"usr/local/bin/argocd-{role}").symlink_to("argocd")
        # Redis's manifests give only its flags.
        (root / "entrypoint").write_text('#!/bin/sh\ncase $1 in -*) exec redis-server "$@";; esac\nexec tini -- "$@"\n')
        (root / "entrypoint").chmod(0o755)
        settings = ["--user", "999", "--workingdir", "/home/argocd", "--env", "ARGOCD_GPG_ENABLED=false"]
        buildah("config", *settings, "--entrypoint", '["/entrypoint"]', container)

    assemble(ARGOCD, DEBIAN, fill)
    return ARGOCD


@contextlib.contextmanager
def registry(port: int) -> Iterator[None]:
    settings = WORK / "registry.yaml"
    storage = f"{{filesystem: {{rootdirectory: '{WORK}/registry'}}}}"
    settings.write_text(f"version: 0.1\nstorage: {storage}\nhttp: {{addr: '127.0.0.1:{port}'}}\n")
    if listening(port):
        raise RuntimeError(f"The release is named after port {port}, which is taken. Remove {WORK}/release.made.")
    (WORK / "registry.log").unlink(missing_ok=True)
    server = Process(["docker-registry", "serve", settings], {"PATH": os.environ["PATH"]}, WORK / "registry.log")
    try:
        server.wait_until(lambda: listening(port))
        yield
    finally:
        server.kill()


def disk(port: int, released: list[str], local: list[str]) -> Path:
    """containerd's folder as a disk, with these images of the registry and of Buildah.

    An emulated CPU would take many minutes to hash and unpack them. So the guest's containerd does that here, in a
    chroot, with no runtime, and the guest starts from the result.
    """
    root = guest.system() / "root"

    def make(folder: Path) -> None:
        (folder / "state").mkdir()
        (folder / "config.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
        mounts = f"""
            mount --bind '{root}' '{root}' && cd '{root}' && mount -t proc proc proc && mount --rbind /dev dev
            mount --bind '{folder}' mnt && mount --bind '{folder}/state' var/lib/containerd && mount -t tmpfs run run
            exec chroot . containerd --config /mnt/config.toml --address /mnt/socket
        """
        (root / "var/lib/containerd").mkdir(exist_ok=True)
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        daemon = Process(["unshare", "--mount", "sh", "-ec", mounts], env, folder / "containerd.log")

        def ctr(*args: str) -> None:
            inside = ["nsenter", "--target", daemon.pid, "--mount", "--root", "--wd"]
            run(*inside, "ctr", "--address", "/mnt/socket", "-n", "k8s.io", "images", *args, env=env)

        try:
            daemon.wait_for_log("containerd successfully booted", 300)
            with registry(port):
                for name in released:
                    ctr("pull", "--plain-http", name)
            for name in local:
                buildah("push", name, f"docker-archive:{folder}/image.tar:{name}")
                ctr("import", "/mnt/image.tar")
                (folder / "image.tar").unlink()
        finally:
            daemon.stop()
        make_disk(folder / "state", folder / "images.ext4", "8G")
        shutil.rmtree(folder / "state")

    ids = [buildah("inspect", "--type", "image", "--format", "{{.FromImageID}}", name) for name in local]
    return cached("images", [*released, *ids], make) / "images.ext4"
