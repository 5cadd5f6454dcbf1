"""What the cases need and a machine may lack."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

from . import release

CHECKOUTS = {
    "ARGOCD_SOURCE": ("argoproj/argo-cd", "manifests/core-install.yaml", "the swap by Kustomize components"),
    "ARGO_HELM": ("argoproj/argo-helm", "charts/argo-cd/Chart.yaml", "the swap by the official chart's values"),
}


def essentials_lacking() -> list[str]:
    present = {
        "root": os.geteuid() == 0,
        "an x86-64 machine": platform.machine() == "x86_64",
        "/dev/net/tun": os.path.exists("/dev/net/tun"),
        "micromamba": shutil.which("micromamba") is not None,
    }
    return [name for name, there in present.items() if not there]


def checkout(variable: str) -> Path | None:
    if not os.environ.get(variable):
        return None
    folder, (repository, file, _) = Path(os.environ[variable]).resolve(), CHECKOUTS[variable]
    if not (folder / file).is_file():
        raise SystemExit(f"{variable} is {folder}, which is not a checkout of {repository}: it lacks {file}")
    return folder


def lacking() -> dict[str, str]:
    """For each thing that is missing, a sentence that names the case which is skipped."""
    found = {
        variable: f"{variable} does not name a checkout of {repository}, so {case} is skipped"
        for variable, (repository, _, case) in CHECKOUTS.items()
        if not checkout(variable)
    }
    if not release.has_previous():
        found["previous"] = f"This clone lacks commit {release.PREVIOUS_COMMIT}, so the upgrade from it is skipped"
    return found
