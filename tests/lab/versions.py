"""The oldest Argo CD that Flotilla works beside. The newest that conda-forge has is the lab's usual one."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .tools import ROOT, search_path

OLDEST = "3.1.9"


def oldest_argocd() -> str:
    """Its path, for Workbench.argocd. Installed from conda-forge if need be."""
    folders = [folder for folder in search_path().split(os.pathsep) if not Path(folder, "argocd").exists()]
    argv = [str(ROOT / "scripts/conda-tool"), "argocd", f"argocd-cli={OLDEST}"]
    folder = subprocess.check_output(argv, env=os.environ | {"PATH": os.pathsep.join(folders)}, text=True)
    return f"{folder.strip()}/argocd"
