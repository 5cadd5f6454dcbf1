"""The fixture `helm`, which runs a test once with each major version of Helm."""

import os

import pytest

from lab import Workbench
from lab.tools import folder_of, require


@pytest.fixture(name="helm", params=[3, 4], ids=["helm3", "helm4"])
def helm_fixture(request: pytest.FixtureRequest, workbench: Workbench) -> int:
    """Name it before any fixture that starts a process."""
    require("helm")
    if request.param == 4:
        workbench.env["PATH"] = f"{folder_of('kubernetes-helm=4', 'helm')}{os.pathsep}{workbench.env['PATH']}"
    return int(request.param)
