"""What the node installs: this checkout as `make release` builds it, and the release before."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from lab import ROOT, free_port

from . import images
from .cache import WORK, cached, run, say

PREVIOUS_COMMIT = "e165868"
PREVIOUS_IMAGE = f"localhost/flotilla:{PREVIOUS_COMMIT}"
PREVIOUS_CHART = WORK / "previous/deploy/chart"


class Release:
    """The files that `make release` left, and the image that they name."""

    def __init__(self) -> None:
        self.files = WORK / "release/files"
        self.deploy = WORK / "release/source/deploy"
        self.manifests, self.command = self.files / "install.yaml", self.files / "flotilla-linux-amd64"
        (self.chart,) = self.files.glob("flotilla-*.tgz")
        pinned = next(word for word in self.manifests.read_text().split() if "@sha256:" in word)
        self.image, self.digest = pinned.split("@")
        self.repository, self.version = self.image.rsplit(":", 1)
        self.registry = self.repository.removesuffix("/flotilla")
        self.port = int(self.registry.split(":")[1])


def _build(argv: list[str], source: Path, env: dict[str, str]) -> None:
    log = WORK / "build.log"
    say(f"{' '.join(argv)}, with its output in {log}")
    with log.open("w") as out:
        if subprocess.run(argv, cwd=source, env=env, stdout=out, stderr=out, check=False).returncode:
            raise RuntimeError(f"{' '.join(argv)} failed:\n{log.read_text()[-3000:]}")


def current(argocd_source: Path | None) -> Release:
    """Built from a copy, so that the checkout gains no files and may be edited meanwhile."""
    listed = run("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard", ":!tests", ":!bench").split("\0")
    names = sorted(name for name in listed if (ROOT / name).is_file())

    def make(folder: Path) -> None:
        source, port = folder / "source", free_port()
        for name in names:
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name, follow_symlinks=False)
        run("make", "health-scripts", f"ARGOCD_SOURCE={argocd_source or ''}", cwd=source)
        cosign = run(ROOT / "scripts/conda-tool", "cosign", "cosign=3")
        env = images.buildah_env() | {"COSIGN_PASSWORD": "", "DEBEMAIL": "Test <test@example.invalid>"}
        env |= {name: os.environ[name] for name in ("SSL_CERT_FILE", "XDG_CACHE_HOME") if name in os.environ}
        run(f"{cosign}/cosign", "generate-key-pair", cwd=folder, env=env)
        variables = [f"REGISTRY=127.0.0.1:{port}", f"COSIGN_KEY={folder}/cosign.key", f"RELEASE_DIR={folder}/files"]
        shutil.rmtree(WORK / "registry", ignore_errors=True)
        with images.registry(port):
            _build(["make", "release", *variables], source, env)

    cached("release", [str(argocd_source), *names, *((ROOT / name).read_bytes() for name in names)], make)
    return Release()


def has_previous() -> bool:
    check = ["git", "-C", str(ROOT), "cat-file", "-e", f"{PREVIOUS_COMMIT}^{{commit}}"]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def previous() -> str:
    def make(folder: Path) -> None:
        run("git", "-C", ROOT, "archive", "-o", folder / "source.tar", PREVIOUS_COMMIT)
        run("tar", "-xf", "source.tar", cwd=folder)
        (folder / "source.tar").unlink()
        build = ["buildah", "build", "--pull-never", "--format", "docker", "-t", PREVIOUS_IMAGE, "."]
        _build(build, folder, images.buildah_env())

    cached("previous", [PREVIOUS_COMMIT], make)
    return PREVIOUS_IMAGE
