"""What Helm takes, and what hosted chart repositories and registries really do."""

import base64
import gzip
import json
import os

import pytest
import yaml
from helm_versions import helm_fixture  # noqa: F401
from render_client import chart, names_of, start_fixture, values_of  # noqa: F401

from lab import FLOTILLA, tool
from lab.grpc import GrpcError, call
from lab.sources import (
    LOGIN,
    PASSWORD,
    USER,
    ChartRegistry,
    Driver,
    SourceError,
    basic,
    behind_login,
    digest_of,
    json_reply,
    tarball,
)

ARCHIVE = tarball(chart("web", "web", values="from: chart"))
ENTRY = {"apiVersion": "v2", "name": "web", "version": "1.0.0"}


def index(url, **more):
    return {"apiVersion": "v1", "entries": {"web": [ENTRY | {"urls": [url]} | more]}}


def files_server(files):
    return lambda request: (200, {}, files[request.path]) if request.path in files else (404, {}, b"")


def pull(driver, repository, revision="1.0.0", **request):
    return driver("files", repository, chart="web", revision=revision, **request)["values.yaml"]


def oci(host, **more):
    return {"repo": f"{host}/team", "type": "helm", "enableOCI": True} | more


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def generate(workbench, repo, path, helm=None, **request):
    request |= {
        "repo": {"repo": repo.url},
        "source": {"path": path, "helm": helm or {}},
        "appName": "app",
        "noCache": True,
    }
    return [json.loads(text) for text in call(workbench, "GenerateManifest", request)["manifests"]]


@pytest.fixture
def registry(authority):
    authority.trust()
    charts = ChartRegistry()
    charts.push("team/web", "1.0.0", ARCHIVE)
    return charts


def test_every_index_and_archive_that_helm_pulls(workbench, driver, serve):
    head = "apiVersion: v1\nentries:\n"
    indexes = [
        json.dumps(index("a b/größe.tgz")),
        json.dumps(index("a%20b/gr%C3%B6%C3%9Fe.tgz"), indent="\t"),
        json.dumps(index("mac.tgz", description='\U0001f600 "\\', deprecated=False, icon=None)).replace("/", "\\/"),
        json.dumps(index("c.tgz", description="\x7f\x85\ufffe" + "x" * 9000), ensure_ascii=False),
        "{apiVersion: v1, entries: {web: [{name: web, version: 1.0.0, urls: [c.tgz]}]}}",
        head + "  web:\n  - {name: web, appVersion: &v 1.0.0, version: *v, home: &u c.tgz, urls: [*u]}\n",
        head + "  web:\n  - {name: web, version: 1.0.0, sources: &s [c.tgz, other], urls: *s}\n",
        head + "  old:\n  - &e {name: web, version: 1.0.0, urls: [c.tgz]}\n  web: [null, *e]\n",
        head + "  old: &all\n  - {name: web, version: 1.0.0, urls: [c.tgz]}\n  web: *all\n",
        head + "  old:\n  - &e {name: web, urls: [c.tgz]}\n  web:\n  - {version: 1.0.0, <<: [*e]}\n",
        "apiVersion: v1\nEntries:\n  web:\n  - {Name: web, Version: v1.0.0, URLs: [./x/../c.tgz]}\n",
    ]
    beside = {"._web": "\0\5\26\7", "__MACOSX/web/._values.yaml": "", "README": ""}
    files = {
        "/c.tgz": ARCHIVE,
        "/a%20b/gr%C3%B6%C3%9Fe.tgz": ARCHIVE,
        "/mac.tgz": tarball(chart("./web", "web", values="from: chart") | beside),
    }
    server = serve(files_server(files))
    for text in indexes:
        files["/index.yaml"] = text.encode()
        workbench.run("helm", "pull", "--repo", server.url, "web", "--version", "1.0.0", "-d", workbench.dir / "tmp")
        assert pull(driver, server.url, "1.x", no_cache=True) == "from: chart", text
    assert server.requests[-1].headers["accept"] == "application/gzip,application/octet-stream"


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_encodings_of_an_index(workbench, serve, dump):
    driver, text = Driver(workbench, max_size=50000), dump(index("c.tgz")).encode()

    def charts(encoding, body):
        return driver("charts", serve(lambda request: (200, {"Content-Encoding": encoding}, body)).url)

    assert (
        charts("gzip", gzip.compress(text)) == charts("aws-chunked", text) == [{"name": "web", "versions": ["1.0.0"]}]
    )
    with pytest.raises(SourceError, match="too_large: .*50000 bytes"):
        charts("gzip", gzip.compress(dump(index("c.tgz", description="x" * 60000)).encode()))
    with pytest.raises(SourceError, match="compression is damaged"):
        charts("gzip", gzip.compress(text)[:-20])


def test_an_index_that_lists_a_registry(workbench, helm, driver, registry, authority, serve):
    registry.push("team/web", "2.0.0", ARCHIVE, "application/tar+gzip")
    elsewhere, files = serve(registry, authority), {}
    repository = {"repo": serve(behind_login(files_server(files)), authority).url} | LOGIN
    for version, tag in (("1.0.0", ":1.0.0"), ("2.0.0", "")):
        files["/index.yaml"] = json.dumps(index(f"oci://{elsewhere.host}/team/web{tag}", version=version)).encode()
        assert pull(driver, repository, version) == "from: chart"
    elsewhere.handle = behind_login(registry)
    with pytest.raises(SourceError, match="denied: .*only with helm.passCredentials"):
        pull(driver, repository, "2.0.0", no_cache=True)
    assert {request.authorization for request in elsewhere.requests} == {""}
    assert pull(driver, repository, "2.0.0", pass_credentials=True) == "from: chart"


def test_limits_and_digests_hold_when_helm_pulls(workbench, helm, registry, authority, serve):
    driver, repository = Driver(workbench, max_size=50000), oci(serve(registry, authority).host)
    registry.push("team/web", "2.0.0", tarball(chart("web") | {"web/noise": os.urandom(60000).hex()}))
    registry.push("team/web", "3.0.0", tarball(chart("web") | {"web/zeros": "0" * 60000}))
    for version in ("2.0.0", "3.0.0"):
        with pytest.raises(SourceError, match="too_large: .*50000 bytes"):
            pull(driver, repository, version)
    # Helm sets aside as much memory as a manifest announces.
    manifest = json.loads(registry.paths["/v2/team/web/manifests/1.0.0"][2])
    manifest["layers"][0]["size"] = 2 << 30
    text = json.dumps(manifest).encode()
    headers = {"Content-Type": manifest["mediaType"], "Docker-Content-Digest": digest_of(text)}
    for reference in ("4.0.0", digest_of(text)):
        registry.paths[f"/v2/team/web/manifests/{reference}"] = 200, headers, text
    path = f"/v2/team/web/blobs/{digest_of(ARCHIVE)}"
    whole = registry.paths[path]
    registry.paths[path] = 200, {"Content-Length": str(2 << 30)}, b""
    with pytest.raises(SourceError, match="too_large: .*more than 256 MiB of memory"):
        pull(driver, repository, "4.0.0")
    registry.paths[path] = (*whole[:2], ARCHIVE[:4] + b"\1\2\3\4" + ARCHIVE[8:])
    with pytest.raises(SourceError, match="mismatched digest"):
        pull(driver, repository)


def test_a_password_is_in_no_argument_and_never_goes_without_tls(workbench, registry, authority, serve):
    trace = workbench.dir / "trace"
    script(workbench.dir / "home/helm", f'echo "$@" >> {trace}\nexec {tool("helm")} "$@"')
    driver = Driver(workbench, {"PATH": f"{workbench.dir}/home:{workbench.env['PATH']}"})
    server = serve(behind_login(registry), authority)
    assert driver("test", oci(server.host, **LOGIN))
    assert pull(driver, oci(server.host, **LOGIN)) == "from: chart"
    assert [line.split()[0] for line in trace.read_text().splitlines()] == ["registry", "pull"]
    assert PASSWORD not in trace.read_text()

    # A registry that is thought to have TLS, and then answers without.
    plain = serve(lambda request: (400, {}, b"") if request.path == "/v2/" else behind_login(registry)(request))
    (workbench.dir / "tls/127.0.0.1").unlink()
    with pytest.raises(SourceError, match="does not look like a TLS handshake"):
        pull(driver, oci(plain.host, **LOGIN))
    assert {request.authorization for request in plain.requests} == {""}


def test_docker_hubs_login_is_filed_where_helm_looks(workbench):
    """helm is a stand-in here, so that nothing is sent."""
    seen = workbench.dir / "seen"
    script(workbench.dir / "home/helm", f'cp "$HELM_REGISTRY_CONFIG" {seen}\nexit 1')
    driver = Driver(workbench, {"PATH": f"{workbench.dir}/home:{workbench.env['PATH']}"})
    for host in ("docker.io", "registry-1.docker.io"):
        with pytest.raises(SourceError, match="`helm pull` ended with status 1"):
            pull(driver, oci(host, **LOGIN))
        assert json.loads(seen.read_text()) == {"auths": {"https://index.docker.io/v1/": {"auth": basic()[6:]}}}


@pytest.mark.parametrize("refusal", [400, 401, 403])
def test_an_expired_token_is_replaced(driver, registry, authority, serve, refusal):
    current = ["first"]

    def front(request):
        if request.path.startswith("/token"):
            return json_reply({"token": current[0]})
        if not request.authorization:
            return 401, {"WWW-Authenticate": f'Bearer realm="{server.url}/token",service="lab"'}, b"{}"
        return registry(request) if request.authorization == f"Bearer {current[0]}" else (refusal, {}, b"{}")

    server = serve(front, authority)
    assert driver("oci_tags", f"oci://{server.host}/team/web") == ["1.0.0"]
    current[0] = "second"
    assert driver("oci_tags", f"oci://{server.host}/team/web") == ["1.0.0"]


def test_a_registry_that_serves_anonymous_callers_only_by_name(driver, registry, authority, serve):
    def front(request):
        if request.path.startswith("/token"):
            return json_reply({"token": "t"}) if "team" in request.path else (403, {}, b"{}")
        scope = "team/web" if "/team/web/" in request.path else "user/image"
        challenge = f'Bearer realm="{server.url}/token",service="lab",scope="repository:{scope}:pull"'
        return registry(request) if request.authorization else (401, {"WWW-Authenticate": challenge}, b"{}")

    server = serve(front, authority)
    assert driver("test", oci(server.host))
    assert driver("test", {"repo": f"oci://{server.host}/team/web", "type": "oci"})
    with pytest.raises(SourceError, match="denied: "):
        driver("test", {"repo": f"oci://{server.host}/private/web", "type": "oci"})


@pytest.mark.parametrize(
    "way", ["HELM_REGISTRY_CONFIG auths", "HELM_REGISTRY_CONFIG credsStore", "DOCKER_CONFIG credHelpers"]
)
def test_the_logins_that_helm_was_given(workbench, helm, start, registry, authority, serve, way):
    variable, kind = way.split()
    registry.push("team/lib", "1.0.0", tarball(chart("lib", "lib")))
    given, known = (
        serve(behind_login(registry, basic("AWS", "key")), authority),
        serve(behind_login(registry), authority),
    )
    script(
        workbench.dir / "home/docker-credential-lab", r'''echo "{\"Username\": \"AWS\", \"Secret\": \"$CLOUD_KEY\"}"'''
    )
    logins = {
        "auths": {given.host: {"auth": base64.b64encode(b"AWS:key").decode()}},
        "credsStore": "lab",
        "credHelpers": {given.host: "lab"},
    }
    path = workbench.dir / "home/config.json"
    path.write_text(before := json.dumps({kind: logins[kind]}))
    workbench.env |= {variable: str(path if variable[0] == "H" else path.parent), "CLOUD_KEY": "key"}
    workbench.env["PATH"] += f":{path.parent}"
    assert pull(Driver(workbench), oci(given.host), "1.x") == "from: chart"

    needs = [
        {"name": name, "version": "1.0.0", "repository": f"oci://{server.host}/team"}
        for name, server in (("web", given), ("lib", known))
    ]
    repo = workbench.repo()
    repo.commit(chart("app", dependencies=needs))
    objects = start().render(repo, "app", repos=[oci(known.host, **LOGIN)])["objects"]
    assert sorted(names_of(objects)) == ["app-echo", "app-lib", "app-web"]
    assert path.read_text() == before


def test_downloader_plugins(workbench, helm):
    plugin, bucket = workbench.dir / "helm-plugins/lab", workbench.dir / "bucket"
    script(
        plugin / "get",
        f'case $4 in\nsecrets://*) cat "${{4#secrets://}}" && echo "key: $SOPS_KEY" ;;\n'
        f'*) [ "$HELM_PLUGIN_USERNAME:$HELM_PLUGIN_PASSWORD" = {USER}:{PASSWORD} ] &&\n'
        f'cat "{bucket}/${{4##*/}}" ;;\nesac',
    )
    (plugin / "plugin.yaml").write_text(
        "{name: lab, version: 1.0.0, downloaders: [{command: get, protocols: [s3, secrets]}]}"
    )
    bucket.mkdir()
    (bucket / "c.tgz").write_bytes(ARCHIVE)
    (bucket / "index.yaml").write_text(json.dumps(index("s3://bucket/charts/c.tgz")))
    workbench.env |= {"HELM_PLUGINS": str(plugin.parent), "SOPS_KEY": "age"}
    driver, repository = Driver(workbench), {"repo": "s3://bucket/charts", "type": "helm"}
    assert driver("test", repository | LOGIN)
    assert pull(driver, repository | LOGIN, "1.x") == "from: chart"
    with pytest.raises(SourceError, match="helm repo update"):
        pull(driver, repository)

    repo = workbench.repo()
    workbench.repo_server(FLOTILLA)
    options, allowed = {"valueFiles": ["secrets://../envs/prod.yaml"]}, {"valuesFileSchemes": ["secrets"]}
    for text in ("one", "two"):
        repo.commit(chart("app") | {"envs/prod.yaml": f"v: {text}\n"})
        objects = generate(workbench, repo, "app", options, helmOptions=allowed)
        assert values_of(objects) == {"v": text, "key": "age"}


def test_helm_version_and_flags(workbench, helm, start):
    repo, renderer = workbench.repo(), start()
    repo.commit(chart("app") | {"app/file": "text", "app/prod.yaml": "a: 1"})
    options = {
        "valueFiles": ["prod.yaml"],
        "parameters": [{"name": "b", "value": "x,y"}, {"name": "c", "value": "1", "forceString": True}],
        "fileParameters": [{"name": "d", "path": "file"}],
        "kubeVersion": "1.31.2",
        "skipTests": True,
        "skipSchemaValidation": True,
    }
    for version in ("v3", "v4"):
        objects = renderer.render(repo, "app", {"helm": options | {"version": version}})["objects"]
        assert (values_of(objects), objects[0]["data"]["kube"]) == (
            {"a": 1, "b": "x,y", "c": "1", "d": "text"},
            "v1.31.2",
        )
    assert "helm version 'v2' is not supported" in renderer.ask(repo, "app", {"helm": {"version": "v2"}})["error"]


def test_a_failed_dependency_names_the_cause(workbench, helm, registry, authority, serve):
    elsewhere = serve(behind_login(files_server({"/c.tgz": ARCHIVE})))
    home = serve(behind_login(files_server({"/index.yaml": json.dumps(index(f"{elsewhere.url}/c.tgz")).encode()})))
    private = f"{serve(behind_login(registry), authority).host}/team".replace("127.0.0.1", "localhost")
    needs = [
        {"name": name, "version": "1.0.0", "repository": url}
        for name, url in (("web", home.url), ("lib", f"oci://{private}"))
    ]
    repo = workbench.repo()
    repo.commit(chart("one", dependencies=needs[:1]) | chart("two", dependencies=needs))
    workbench.repo_server(FLOTILLA)
    for permitted, forbidden in (([repo.url], f"{home.url}, {private}"), ([repo.url, private], home.url)):
        with pytest.raises(GrpcError, match=f"helm repos {forbidden} are not permitted in project 'shop'"):
            generate(workbench, repo, "two", projectName="shop", projectSourceRepos=permitted)

    with pytest.raises(GrpcError, match=f"the index of {home.url} could not be fetched"):
        generate(workbench, repo, "one", projectSourceRepos=["*"])
    known = {"repos": [{"repo": home.url, "name": "home"} | LOGIN], "projectSourceRepos": ["*"]}
    with pytest.raises(GrpcError, match="only with helm.passCredentials"):
        generate(workbench, repo, "one", **known)
    assert {request.authorization for request in elsewhere.requests} == {""}
    assert len(generate(workbench, repo, "one", {"passCredentials": True}, **known)) == 2
