"""make install, the .deb, and what can be checked of the Dockerfile and the workflows without running them."""

import os
import re
import subprocess

import pytest
import yaml

from lab import ROOT, free_port
from lab.manual import script
from lab.site import IMAGE
from lab.sources import tarball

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
    assert {"git", "libcurl4", "libstdc++6"} <= wanted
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


def test_the_chart_has_copies_of_the_crds():
    """Helm warns about links."""
    for path in (ROOT / "deploy/crds").glob("*-crd.yaml"):
        copy = ROOT / "deploy/chart/crds" / path.name
        assert not copy.is_symlink()
        assert copy.read_text() == path.read_text()


@needs_release
def test_jsonnet_works_from_the_deb_and_says_when_its_library_is_missing(workbench, deb):
    root = workbench.dir / "root"
    workbench.run("dpkg-deb", "--extract", deb, root)
    (workbench.dir / "home/a.jsonnet").write_text(
        "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.trim(' a ')}}"
    )
    render = [root / "usr/bin/flotilla", "render", workbench.dir / "home"]
    assert yaml.safe_load(workbench.run(*render).stdout)["metadata"]["name"] == "a"
    assert "github.com/google/go-jsonnet" in (root / "usr/lib/flotilla/libgojsonnet.LICENSES").read_text()
    (root / "usr/lib/flotilla/libgojsonnet.so").unlink()
    assert "run `make jsonnet`" in workbench.run(*render, check=False).stderr


def test_health_scripts_come_from_a_checkout_or_a_checked_release(workbench, serve):
    files = {"LICENSE": "terms", "resource_customizations/a.example/Kind/health.lua": "return {}", "main.go": ""}
    checkout, out = workbench.repo(), workbench.dir / "health-scripts"
    checkout.commit(files)

    def fetch(**env):
        return workbench.run(ROOT / "scripts/fetch-health-scripts", out, env=env, check=False).stderr

    def fetched():
        return {str(path.relative_to(out)): path.read_text() for path in out.rglob("*") if path.is_file()}

    expected = {"LICENSE": "terms", "a.example/Kind/health.lua": "return {}"}
    assert (fetch(ARGOCD_SOURCE=str(checkout.path)), fetched()) == ("", expected)
    assert "not a checkout of Argo CD" in fetch(ARGOCD_SOURCE=str(workbench.dir / "home"))
    altered = tarball({f"argo-cd/{name}": f"{text} " for name, text in files.items()})
    mirror = serve(lambda request: (200, {}, altered) if request.path == "/altered" else (404, {}, b""))
    assert "have the checksum" in fetch(ARGOCD_ARCHIVE_URL=f"{mirror.url}/altered")
    assert "make health-scripts ARGOCD_SOURCE=" in fetch(ARGOCD_ARCHIVE_URL=f"{mirror.url}/absent")
    assert fetched() == expected


@pytest.fixture
def bare_debian(workbench):
    """Stand-ins for the package tools of a machine that lacks g++ and prometheus. Gives their log."""
    root, tools, log = workbench.dir / "root", workbench.dir / "home", workbench.dir / "calls"
    wants = root / "etc/systemd/system/multi-user.target.wants"
    for folder in (wants, root / "usr/sbin"):
        folder.mkdir(parents=True)
    (wants / "ssh.service").symlink_to("/lib/systemd/system/ssh.service")
    log.touch()
    programs = {
        "id": "echo 1000",
        "sudo": f'echo "sudo $*" >>{log}; exec "$@"',
        "dpkg-query": 'case $* in "-L prometheus") echo /lib/systemd/system/prometheus.service ;; -L*) ;;\n'
        '*" g++" | *" prometheus") exit 1 ;; *) echo installed ;; esac',
        "apt-get": f'[ "$1" = install ] || exit 0; {root}/usr/sbin/policy-rc.d; echo "policy $?" >>{log}\n'
        f"ln -s /lib/systemd/system/prometheus.service {wants}",
    }
    for name, text in programs.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)
    workbench.env |= {"PATH": f"{tools}:{workbench.env['PATH']}", "DPKG_ROOT": str(root)}
    return log


def test_plain_make_names_what_is_missing_and_installs_nothing(workbench, bare_debian):
    done = workbench.run("make", cwd=ROOT, check=False)
    assert done.returncode
    assert "missing: g++\nRun `make deps`" in done.stderr
    assert bare_debian.read_text() == ""


def test_installing_packages_leaves_no_service_of_theirs_enabled(workbench, bare_debian):
    workbench.run(ROOT / "scripts/install-packages", "build", "test")
    assert "--no-install-recommends g++ prometheus\npolicy 101\n" in bare_debian.read_text()
    assert [path.name for path in (workbench.dir / "root").rglob("*") if not path.is_dir()] == ["ssh.service"]
