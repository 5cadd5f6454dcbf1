"""make install, the .deb, and what can be checked of the Dockerfile and the workflows without running them."""

import os
import re
import subprocess

import pytest
import yaml

from lab import ROOT, free_port
from lab.manual import script
from lab.site import IMAGE

VERSION = IMAGE.rpartition(":")[2]
# Takes the release build as it is.
MAKE = "make -s -o binary"
needs_release = pytest.mark.skipif(not (ROOT / "build/flotilla").exists(), reason="needs `make`")


def output(*argv, **env):
    return subprocess.check_output(argv, cwd=ROOT, env={"PATH": os.environ["PATH"]} | env, text=True)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return output("scripts/build-deb", VERSION, tmp_path_factory.mktemp("deb"), MAKE=MAKE).strip()


@needs_release
def test_the_readme_syncs_an_application_from_the_deb(site, deb):
    root = site.dir / "root"
    site.run("dpkg-deb", "--extract", deb, root)
    steps = script("README.md", "flotilla up").replace("cd /usr/", f"cd {root}/usr/")
    env = {
        "PATH": f"{root}/usr/bin:{site.env['PATH']}",
        "FLOTILLA_METRICS_PORT": str(free_port()),
        "GIT_AUTHOR_NAME": "lab",
        "GIT_COMMITTER_NAME": "lab",
        "EMAIL": "lab@example.invalid",
    }
    shown = site.shell(f"trap 'kill %1; wait' EXIT\n{steps}", env)
    assert re.search(r"hello +hello +Synced +Healthy", shown)
    assert site.get("configmaps", "hello", "hello")["data"] == {"greeting": "ahoy"}


@needs_release
def test_the_image_has_every_package_that_the_deb_wants(deb):
    wanted = {
        entry.split()[0]
        for field in ("Depends", "Recommends")
        for entry in output("dpkg-deb", "--field", deb, field).split(",")
    }
    assert {"git", "libcurl4", "libjsonnet0"} <= wanted
    installed = re.findall(r"--no-install-recommends(.*?)&&", (ROOT / "Dockerfile").read_text(), re.DOTALL)[-1]
    if "bookworm" not in output("cat", "/etc/os-release"):
        pytest.skip("the image is Debian 12, and libraries have other names here")
    assert set(installed.split()) - {"\\", "tini"} == wanted - {"libc6"}


@needs_release
def test_install_stages_under_a_prefix_and_uninstall_undoes_it(tmp_path):
    stage = tmp_path / "a stage"
    places = [f"DESTDIR={stage}", "PREFIX=/opt/f"]
    output(*MAKE.split(), "install", *places)
    share = stage / "opt/f/share"
    assert VERSION in output(stage / "opt/f/bin/flotilla", "version")
    assert (share / "man/man1/flotilla.1").read_text().startswith(".TH FLOTILLA 1")
    assert (share / "zsh/site-functions/_flotilla").read_text().startswith("#compdef flotilla")
    completions = share / "bash-completion/completions/flotilla"
    assert "flotilla" in output("bash", "-c", '. "$0" && complete -p flotilla', completions)
    assert (share / "flotilla/deploy/chart/crds/application-crd.yaml").is_file()
    output(*MAKE.split(), "uninstall", *places)
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []


def test_every_file_names_the_same_version():
    chart = yaml.safe_load((ROOT / "deploy/chart/Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION), "deploy/chart/Chart.yaml"
    files = [*ROOT.glob("deploy/**/*.yaml"), *ROOT.glob("docs/*.md")]
    tags = {(path, tag) for path in files for tag in re.findall(r"flotilla:(\d+\.\d+\.\d+)", path.read_text())}
    assert tags
    assert {path for path, tag in tags if tag != VERSION} == set()


def test_the_workflows_pass_actionlint(workbench):
    workflows = sorted((ROOT / ".github/workflows").glob("*.yaml"))
    assert workflows
    done = workbench.run("actionlint", *workflows, cwd=ROOT, check=False)
    assert (done.returncode, done.stdout) == (0, "")
