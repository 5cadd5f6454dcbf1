"""Helm repositories and OCI registries."""

import json
import random

import pytest
from helm_versions import helm_fixture  # noqa: F401

from lab.sources import (
    CHART_LAYER,
    IMAGE_LAYER,
    LOGIN,
    PASSWORD,
    UNAUTHORIZED,
    USER,
    Driver,
    Proxy,
    Registry,
    SourceError,
    basic,
    json_reply,
    tarball,
)


def chart(version, note=""):
    maintainers = [{"name": "Team", "email": "team@example.invalid"}, {"name": "Robot"}]
    about = {"apiVersion": "v2", "name": "web", "version": version, "description": "A site", "maintainers": maintainers}
    return tarball({"web/Chart.yaml": json.dumps(about), "web/files/größe": version + note})


def folder_server(folder, authorization=""):
    def handle(request):
        path = folder / request.path.lstrip("/")
        if authorization and request.authorization != authorization:
            return UNAUTHORIZED
        return (200, {}, path.read_bytes()) if path.is_file() else (404, {}, b"")

    return handle


@pytest.fixture
def site(workbench):
    (workbench.dir / "site/charts").mkdir(parents=True)
    return workbench.dir / "site"


def publish(workbench, site, *versions, flags=()):
    for version in versions:
        (site / f"charts/web-{version}.tgz").write_bytes(chart(version))
    workbench.run("helm", "repo", "index", site / "charts", *flags)


def pulled(driver, repository, revision, **request):
    return driver("files", repository, chart="web", revision=revision, **request)["files/größe"]


def test_helm_repository(workbench, driver, site, authority, serve):
    authority.trust()
    publish(workbench, site, "1.0.0", "1.2.0+b1", "2.0.0-rc.1")
    server = serve(folder_server(site, basic()), authority)
    repository = {"repo": f"{server.url}/charts/", "type": "helm"} | LOGIN
    assert driver("resolve", repository, chart="web", revision="9.9.9") == "9.9.9"
    assert not server.requests
    assert [pulled(driver, repository, wanted) for wanted in ("1.0.0", "1.x", "*", ">1-0")] == [
        "1.0.0",
        "1.2.0+b1",
        "1.2.0+b1",
        "2.0.0-rc.1",
    ]
    assert len(server.requests) == 4
    assert driver("charts", repository) == [{"name": "web", "versions": ["2.0.0-rc.1", "1.2.0+b1", "1.0.0"]}]
    assert driver("chart_details", repository, chart="web", revision="1.0.0") == {
        "description": "A site",
        "home": "",
        "maintainers": ["Team <team@example.invalid>", "Robot"],
    }

    publish(workbench, site, "1.3.0")
    (site / "charts/web-1.0.0.tgz").write_bytes(chart("1.0.0", " again"))
    assert pulled(driver, repository, "1.x") == "1.2.0+b1"
    assert pulled(driver, repository, "1.3.0") == pulled(driver, repository, "1.x", fresh=True) == "1.3.0"
    assert pulled(driver, repository, "1.0.0", fresh=True) == "1.0.0"
    assert pulled(driver, repository, "1.0.0", no_cache=True) == "1.0.0 again"

    with pytest.raises(SourceError, match="denied: .*authentication required"):
        pulled(driver, repository["repo"], "1.0.0")
    with pytest.raises(SourceError, match="not_found: .*no version that matches '9.9.9'"):
        pulled(driver, repository, "9.9.9")
    with pytest.raises(SourceError, match="not_found: chart 'other' not found in index"):
        driver("files", repository, chart="other", revision="*")
    proxy = Proxy(workbench)
    assert driver("test", repository | {"proxy": proxy.url})
    assert proxy.tunnels() == 1


def test_credentials_follow_a_chart_to_another_host_only_on_request(workbench, driver, site, serve):
    home, elsewhere = serve(folder_server(site, basic())), serve(folder_server(site, basic()))
    publish(workbench, site, "1.0.0", flags=["--url", f"{elsewhere.url}/charts"])
    repository = {"repo": f"{home.url}/charts"} | LOGIN
    with pytest.raises(SourceError, match="only with helm.passCredentials: .*authentication required"):
        pulled(driver, repository, "1.0.0")
    assert pulled(driver, repository, "1.0.0", pass_credentials=True) == "1.0.0"


def test_bad_indexes_and_charts(workbench, site, serve):
    driver, url = Driver(workbench, max_size=50000), f"{serve(folder_server(site)).url}/charts"
    good = "entries:\n  web:\n  - dependencies: [{version: 7.0.0}]\n    urls: [c.tgz]\n    version: 1.0.0\n"
    for index, archive, complaint in [
        (b"<html>Sign in</html>", b"", "no Helm repository"),
        (b"entries:\n  web: [\n", b"", "index.yaml: line 3"),
        (b"entries: " + b"[" * 100, b"", "nested more than 64"),
        (b"#" * 60000, b"", "50000"),
        (good.replace("c.tgz", "'file:///c.tgz'").encode(), b"", "`helm pull` .*file"),
        (good.encode(), b"not an archive", "damaged archive"),
        (good.encode(), tarball({"web/big": "0" * 60000}), "too_large: .*more than 50000 bytes"),
        (good.encode(), tarball({"../x": ""}), "illegal filepath"),
        (good.encode(), tarball({"Chart.yaml": ""}), "must hold one directory"),
    ]:
        (site / "charts/index.yaml").write_bytes(index)
        (site / "charts/c.tgz").write_bytes(archive)
        with pytest.raises(SourceError, match=complaint):
            pulled(driver, url, "*", fresh=True)
    (site / "charts/c.tgz").write_bytes(chart("1.0.0"))
    for encoding in ("utf-8-sig", "utf-16"):
        (site / "charts/index.yaml").write_bytes(good.replace("\n", "\r\n").encode(encoding))
        assert pulled(driver, url, "*", fresh=True) == "1.0.0"


def test_ranges_agree_with_helm(workbench, driver, site, serve):
    rng = random.Random(3)
    versions = [f"{a}.{b}.{c}{pre}" for a in (0, 1, 2) for b in (0, 1, 2) for c in (0, 1) for pre in ("-rc.1", "")]

    def comparison():
        numbers = [rng.choice("012012x*") for _ in range(rng.randint(1, 3))]
        operator = rng.choice(["=", "!=", ">", "<", ">=", "<= ", "~", "^", "~>"])
        return operator + ".".join(numbers) + rng.choice(["", "", "", "-0"])

    ranges = [rng.choice([" ", ", ", " || "]).join(comparison() for _ in range(rng.randint(1, 3))) for _ in range(300)]
    ranges += ["0.1 - 1.1", "1.x - 2.0.0 || 0.0.1", "v1.*"]
    reference = workbench.dir / "reference"
    (reference / "templates").mkdir(parents=True)
    (reference / "Chart.yaml").write_text("{apiVersion: v2, name: reference, version: 1.0.0}")
    (reference / "values.yaml").write_text(json.dumps({"ranges": ranges, "versions": versions}))
    (reference / "templates/a.yaml").write_text(
        'all: "{{ range $r := .Values.ranges }}{{ range $.Values.versions }}'
        '{{ if semverCompare $r . }} {{ . }}{{ end }}{{ end }};{{ end }}"'
    )
    matches = workbench.run("helm", "template", reference).stdout.split('"')[1].split(";")[:-1]

    entries = [{"version": version, "urls": ["c.tgz"]} for version in versions]
    (site / "index.yaml").write_text(json.dumps({"entries": {"web": entries}}))
    url = serve(folder_server(site)).url
    for wanted, matching in zip(ranges, matches, strict=True):
        # The lowest version stands for no match, which would cost a new download of the index.
        highest = driver("resolve", url, chart="web", revision=f"{wanted} || ={versions[0]}")
        assert highest == [versions[0], *matching.split()][-1], wanted


@pytest.fixture
def registry(workbench):
    return Registry(workbench)


PLAIN = {"insecureOCIForceHttp": True} | LOGIN


def test_charts_in_a_registry(workbench, helm, driver, registry):
    for version in ("1.0.0", "1.1.0+b1"):
        (workbench.dir / "web.tgz").write_bytes(chart(version))
        login = ["--plain-http", "--username", USER, "--password", PASSWORD]
        workbench.run("helm", "push", workbench.dir / "web.tgz", f"oci://{registry.host}/team", *login)
    repository = {"repo": f"{registry.host}/team", "type": "helm", "enableOCI": True} | PLAIN
    assert driver("test", repository)
    assert [pulled(driver, repository, wanted) for wanted in ("1.0.0", "^1")] == ["1.0.0", "1.1.0+b1"]
    as_artifact = {"repo": f"oci://{registry.host}/team/web"} | PLAIN
    assert driver("files", as_artifact, revision="1.x")["files/größe"] == "1.1.0+b1"
    with pytest.raises(SourceError, match="denied: "):
        pulled(driver, repository | {"password": "guess"}, "1.0.0")
    with pytest.raises(SourceError, match="denied: "):
        driver("test", repository | {"password": "guess"})
    with pytest.raises(SourceError, match="not_found: "):
        pulled(driver, repository, "3.0.0")
    on_loopback = repository | {
        "repo": repository["repo"].replace("127.0.0.1", "localhost"),
        "insecureOCIForceHttp": False,
    }
    assert driver("test", on_loopback)
    assert pulled(driver, on_loopback, "1.0.x") == "1.0.0"
    with pytest.raises(SourceError, match="invalid re"):
        driver("files", repository, chart="../web", revision="1.0.0")


def test_artifacts(driver, registry):
    repository = {"repo": f"oci://{registry.host}/app", "type": "oci"} | PLAIN
    layer = (IMAGE_LAYER, tarball({"a.yaml": "1"}))
    notes = {"org.opencontainers.image.version": "1", "org.opencontainers.image.source": "s"}
    first = registry.push("app", "latest", layer, ("application/json", b"[]"), annotations=notes)
    assert driver("resolve", repository, revision="latest") == first
    second = registry.push("app", "latest", (IMAGE_LAYER, tarball({"a.yaml": "2"})))
    assert driver("files", repository, revision="latest") == {"a.yaml": "1"}
    assert driver("resolve", repository, revision="latest", fresh=True) == second
    assert driver("files", repository, revision=second) == {"a.yaml": "2"}
    assert driver("oci_metadata", repository, revision=first) == {"version": "1", "sourceUrl": "s"}
    assert driver("oci_tags", repository) == ["latest"]

    registry.push("app", "two", layer, (CHART_LAYER, chart("1.0.0")))
    registry.push("app", "many", *[layer] * 11)
    registry.push("app", "foreign", ("application/x.tar+gzip", layer[1]))
    for revision, complaint in [
        ("two", "only a single oci content layer, got 2"),
        ("many", "no more than 10 oci layers"),
        ("foreign", "not in the list of allowed media types"),
        ("absent", "not_found: "),
        ("../../x", "is not a tag"),
    ]:
        with pytest.raises(SourceError, match=complaint):
            driver("files", repository, revision=revision)


def test_token_logins_pages_and_altered_content(driver, registry, authority, serve):
    """A front that logs in and pages as hosted registries do, before the real one."""
    authority.trust()
    digests = [registry.push("app", f"1.{n}.0", (IMAGE_LAYER, tarball({"a": str(n)}))) for n in range(3)]
    altered = []

    def front(request):
        if request.path == "/token?service=lab&scope=repository%3Aapp%3Apull%2Cpush":
            return json_reply({"access_token": "t"}) if request.authorization == basic() else UNAUTHORIZED
        if request.authorization != "Bearer t":
            challenge = f'Bearer realm="{server.url}/token",service=lab, scope="repository:app:pull,push"'
            return 401, {"WWW-Authenticate": challenge}, b""
        if request.path.endswith("/tags/list"):
            return 200, {"Link": '</v2/app/tags/list?last=1.0.0>; rel="next"'}, b'{"tags": ["1.0.0"]}'
        status, _, body = registry.send("GET", request.path, Accept=request.headers["accept"])
        return status, {}, body + b" " * any(part in request.path for part in altered)

    server = serve(front, authority)
    repository = {"repo": f"oci://{server.host}/app"} | LOGIN
    assert driver("files", repository, revision=">=1") == {"a": "2"}
    assert sum(request.path.startswith("/token") for request in server.requests) == 1
    with pytest.raises(SourceError, match="denied: .*token service"):
        driver("files", repository["repo"], revision=digests[2])
    for part, digest in (("blobs", digests[0]), ("manifests", digests[1])):
        altered.append(part)
        with pytest.raises(SourceError, match="digest is sha256:.*, not sha256:"):
            driver("files", repository, revision=digest)
