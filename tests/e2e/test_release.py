"""What `make release` refuses."""

import os
import shutil
import subprocess

import pytest

from lab import ROOT

GOOD = {"REGISTRY": "127.0.0.1:1/team", "COSIGN_KEY": "a.key"}
SCRIPTS = ["LICENSE", "example.com/Kind/health.lua"]


@pytest.mark.parametrize(
    ("variables", "scripts", "message"),
    [
        (GOOD, [], "Run: make health-scripts"),
        (GOOD, ["LICENSE"], "Run: make health-scripts"),
        (GOOD | {"REGISTRY": ""}, SCRIPTS, "Name the registry"),
        (GOOD | {"REGISTRY": "team"}, SCRIPTS, "REGISTRY is 'team', but must be a host"),
        (GOOD | {"REGISTRY": "http://127.0.0.1:1"}, SCRIPTS, "must be a host"),
        (GOOD | {"REGISTRY": "127.0.0.1:1/Team"}, SCRIPTS, "in lower case"),
        (GOOD | {"COSIGN_KEY": ""}, SCRIPTS, "Set COSIGN_KEY"),
    ],
)
def test_a_release_is_refused_before_anything_is_built(tmp_path, variables, scripts, message):
    for name in "Makefile", "mk/install.mk", "mk/release.mk", "scripts/release", "src/base/version.h":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    for name in scripts:
        (tmp_path / "health-scripts" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "health-scripts" / name).touch()
    env = {"PATH": os.environ["PATH"]} | variables
    done = subprocess.run(["make", "release"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode
    assert message in done.stderr
    assert not (tmp_path / "build").exists()
