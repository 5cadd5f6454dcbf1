"""RepoServerService: the same answers as Argo CD's repo-server, and bad calls that fail alone."""

import contextlib
import json
import socket
import ssl
import struct

import pytest

from lab import ARGOCD, FLOTILLA, Workbench, config_map, deployment, free_port, wait_for
from lab.grpc import GrpcError, call, tgz, upload
from lab.process import http_get
from lab.sources import LOGIN, WebServer, basic, git_backend

CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.2.3\ndescription: A demo\n",
    "chart/values.yaml": "colour: red\nsize: {width: 1}\n",
    "chart/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n"
    "data: {colour: {{ .Values.colour }}, width: '{{ .Values.size.width }}'}\n",
}
FILES = CHART | {
    "plain/a.yaml": config_map("a", text="<ä>"),
    "plain/deep/b.yaml": config_map("b"),
    "overlay/kustomization.yaml": "resources: [web.yaml]\n",
    "overlay/web.yaml": deployment("web"),
    "clusters/config.json": "{}",
    "clusters/eu/config.json": '{"region": "eu"}',
    "clusters/eu/west/config.json": b"\x00\xff",
    "clusters/{us}/config.json": "",
    ".hidden/inner/x.txt": "x",
}


@pytest.fixture(scope="module")
def both():
    """A repo-server of each engine, and a repository with two commits that differ under plain/deep."""
    with Workbench() as stock, Workbench() as ours:
        repo = stock.repo()
        (repo.path / "linked").symlink_to("clusters/eu")
        repo.first = repo.commit(FILES, "First\n\nWith a body.")
        repo.git("tag", "v1.0.0")
        repo.second = repo.commit({"plain/deep/b.yaml": config_map("b", changed=1)})
        repo.git("branch", "other")
        stock.repo_server(ARGOCD)
        ours.server = ours.repo_server(FLOTILLA)
        yield stock, ours, repo


def outcome(bench, method, *messages):
    try:
        reply = call(bench, method, *messages)
    except GrpcError as error:
        return error.code
    for key in ("cached", "reason", "commands", "lasting", "files"):
        reply.pop(key, None)
    if "manifests" in reply:
        reply["manifests"] = [json.loads(text) for text in reply["manifests"]]
    reply.get("helm", {}).get("parameters", []).sort(key=str)
    return reply


def render(repo, path, **source):
    return {
        "repo": {"repo": repo.url, "type": "git"},
        "source": {"repoURL": repo.url, "path": path, "targetRevision": "main"} | source,
        "appName": "demo",
        "namespace": "there",
        "appLabelKey": "app.kubernetes.io/instance",
        "trackingMethod": "annotation",
    }


def questions(repo):
    at = {"repo": {"repo": repo.url}}
    kustomize = {
        "replicas": [{"name": "web", "count": {"intVal": 3}}],
        "commonAnnotations": {"a": "b"},
        "patches": [
            {
                "patch": '[{"op": "add", "path": "/spec/paused", "value": true}]',
                "target": {"inlineResource": {"inlineKind": {"kind": "Deployment"}}},
            }
        ],
    }
    yield "GenerateManifest", render(repo, "plain", directory={"recurse": True}), None
    yield "GenerateManifest", render(repo, "plain") | {"revision": "v1.0.0"}, None
    yield "GenerateManifest", render(repo, "overlay", kustomize=kustomize), None
    yield "GenerateManifest", render(repo, "chart", helm={"valuesObject": {"raw": "eyJjb2xvdXIiOiJibHVlIn0="}}), None
    yield "GenerateManifest", render(repo, "chart", helm={"valueFiles": ["none-*.yaml"]}), "NotFound"
    yield "GenerateManifest", render(repo, "absent"), "Unknown"
    for path in ("plain", "chart", "overlay"):
        yield "GetAppDetails", at | {"source": render(repo, path)["source"], "appName": "demo"}, None
    for revision, code in (("main", None), ("v1.*", None), ("nowhere", "Unknown")):
        yield "ResolveRevision", at | {"app": {"spec": {"source": {"path": "."}}}, "ambiguousRevision": revision}, code
    yield "ListRefs", at, None
    yield "ListApps", at | {"revision": "main"}, None
    yield "ListPlugins", {}, None
    yield "TestRepository", at, None
    yield "TestRepository", {"repo": {"repo": repo.url + "-absent"}}, "Unknown"
    yield "GetRevisionMetadata", at | {"revision": repo.first}, None
    yield "GetRevisionMetadata", at | {"revision": "main"}, "Unknown"
    yield "GetGitDirectories", at | {"revision": "main"}, None
    yield "GetGitDirectories", at | {"revision": "nowhere"}, "Internal"
    yield "GetGitDirectories", {}, "InvalidArgument"
    for path in ("clusters", "clusters/*.json", "clusters/**/config.json", "clusters/{us}/*", "[^c]*/a.yaml", "none"):
        yield "GetGitFiles", at | {"revision": "main", "path": path}, None
    # Argo CD's cache does not tell the two kinds of pattern apart, so these ask about another commit.
    for path in ("clusters/*.json", "clusters/**/config.json", "*/{eu,west}/*.json", "linked/*.json"):
        yield "GetGitFiles", at | {"revision": repo.first, "path": path, "newGlobbing": True}, None
    for paths in (["plain/a.yaml"], ["plain"], ["plain/*/b.yaml"], []):
        yield "GenerateManifest", render(repo, "plain") | {"revision": repo.first}, None
        since = {"syncedRevision": repo.first, "revision": "main", "paths": paths}
        yield "UpdateRevisionForPaths", render(repo, "plain") | since, None


def test_answers_equal_argocds(both):
    stock, ours, repo = both
    differences = []
    for method, request, code in questions(repo):
        expected, actual = outcome(stock, method, request), outcome(ours, method, request)
        assert expected == code if code else isinstance(expected, dict), (method, request, expected)
        if actual != expected:
            differences.append(f"{method} {request}\n  Argo CD:  {expected}\n  Flotilla: {actual}")
    assert not differences, "\n".join(differences)


def test_uploaded_files_render_as_on_argocd(both):
    stock, ours, repo = both
    request = {"request": render(repo, "chart")}
    good = upload(tgz(CHART), "chunk")
    expected = outcome(stock, "GenerateManifestWithFiles", request, *good)
    assert expected["revision"] == "streamed"
    assert outcome(ours, "GenerateManifestWithFiles", request, *good) == expected
    for messages, text in (
        (upload(tgz(CHART), "chunk", checksum="0" * 64), "checksum validation error"),
        (upload(tgz({"../escaped.yaml": ""}), "chunk"), "illegal filepath"),
        (good[1:], "metadata is nil"),
    ):
        with pytest.raises(GrpcError, match=text):
            call(ours, "GenerateManifestWithFiles", request, *messages)
    assert not list((ours.dir / "tmp").glob("upload*"))


def test_paths_are_compared_in_referenced_sources_and_untyped_repositories(both):
    _, ours, repo = both
    request = render(repo, "plain") | {"repo": {"repo": repo.url}, "syncedRevision": repo.first, "revision": "main"}
    assert call(ours, "UpdateRevisionForPaths", request | {"paths": ["plain"]})["changes"]
    assert call(ours, "UpdateRevisionForPaths", request | {"paths": ["chart"], "syncedRevision": "0" * 40})["changes"]

    request = render(repo, "chart", helm={"valueFiles": ["$values/plain/deep/b.yaml"]}) | {
        "syncedRevision": repo.second,
        "revision": "main",
        "hasMultipleSources": True,
        "refSources": {"$values": {"repo": {"repo": repo.url}, "targetRevision": "main"}},
        "syncedRefSources": {"$values": {"repo": {"repo": repo.url}, "targetRevision": repo.first}},
    }
    assert call(ours, "UpdateRevisionForPaths", request | {"paths": ["chart"]}) == {"revision": repo.second}
    assert call(ours, "UpdateRevisionForPaths", request | {"paths": ["chart", "plain/deep"]})["changes"]


def framed(payload, flag=0, length=None):
    return struct.pack(">BI", flag, len(payload) if length is None else length) + payload


def field(number, value):
    """A protobuf field that holds a string or a message of less than 16 KiB."""
    return bytes([number << 3 | 2, len(value) & 127 | 128, len(value) >> 7]) + value


def post(bench, method, body):
    """The reply's headers and trailers."""
    (bench.dir / "body").write_bytes(body)
    url = f"https://127.0.0.1:{bench.repo_port}/repository.RepoServerService/{method}"
    # curl shows nothing of a reply that ends the stream before it has sent its request, and exits with 92.
    for _ in range(20):
        done = bench.run(
            *("curl", "-qski", "--http2", "--noproxy", "*", "-H", "content-type: application/grpc"),
            *("--data-binary", f"@{bench.dir}/body", url),
            check=False,
        )
        if done.returncode != 92:
            break
    return done.stdout


@pytest.mark.parametrize(
    ("method", "body", "status"),
    [
        ("GenerateManifest", b"", 13),
        ("GenerateManifest", b"\0\0\0", 13),
        ("GenerateManifest", framed(b"\x0a", length=50), 13),
        ("GenerateManifest", framed(b"\xff" * 9), 13),
        ("GenerateManifest", framed(b"\x2a\x03a\0b"), 13),
        ("GenerateManifest", framed(b"", length=0xFFFFFFFF), 8),
        ("GenerateManifest", framed(b"x", flag=1), 12),
        ("GenerateManifest", framed(b""), 3),
        ("GenerateManifestWithFiles", b"", 3),
        ("Absent", framed(b""), 12),
    ],
)
def test_a_malformed_call_gets_a_status(both, method, body, status):
    assert f"grpc-status: {status}\n" in post(both[1], method, body)


def test_a_plugin_that_has_no_socket_just_after_the_start_is_an_outage(workbench):
    invalid, unavailable = 0, 4
    repo = workbench.repo()
    repo.commit({"a/input.txt": ""})
    workbench.repo_server(FLOTILLA)

    def generate_with(plugin):
        source = field(1, repo.url.encode()) + field(2, b"a") + field(11, field(1, plugin))
        return post(workbench, "GenerateManifest", framed(field(1, field(1, repo.url.encode())) + field(10, source)))

    assert f"flotilla-error-kind: {unavailable}\n" in generate_with(b"late")
    workbench.cmp_server(FLOTILLA, "late", {"generate": {"command": ["true"]}, "discover": {"fileName": "absent"}})
    assert call(workbench, "ListPlugins", {}) == {"items": [{"name": "late"}]}
    assert f"flotilla-error-kind: {invalid}\n" in generate_with(b"late")


def test_peers_that_stall_or_babble_are_dropped_and_delay_nobody(workbench):
    server = workbench.repo_server(FLOTILLA, "--disable-tls", env={"ARGOCD_GRPC_KEEP_ALIVE_MIN": "1s"})
    greeting = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0"
    headers = b"\x83\x86\x01\x01x\x04\x1c/grpc.health.v1.Health/Check\x0f\x10\x10application/grpc"
    begun_call = greeting + struct.pack(">I", len(headers))[1:] + b"\x01\x04\0\0\0\x01" + headers
    peers = []
    for said in (b"", b"GET / HTTP/1.1\r\n\r\n", greeting[:10], greeting + b"\xff" * 64, begun_call):
        peers.append(socket.create_connection(("127.0.0.1", workbench.repo_port), timeout=60))
        peers[-1].sendall(said)
    assert call(workbench, "Check", {}, flags=("-plaintext",)) == {"status": 1}
    for peer in peers:
        with peer:
            while peer.recv(4096):
                pass
    wait_for("the stalled call", lambda: server.metric("grpc_server_handled_total", grpc_code="Canceled") == 1)


def test_probes_and_metrics(both):
    _, ours, repo = both
    call(ours, "GenerateManifest", render(repo, "plain"))
    assert http_get(ours.server.metrics_port, "/healthz?full=true") == "ok\n"
    assert ours.server.metric("argocd_git_request_total", repo=repo.url, request_type="fetch") >= 1
    assert ours.server.metric("grpc_server_handled_total", grpc_method="GenerateManifest", grpc_code="OK") >= 1
    assert ours.server.metrics()[f'argocd_repo_pending_request_total{{repo="{repo.url}"}}'] == 0


def test_the_mounted_certificate_and_tls_flags_are_used(workbench):
    tls = workbench.dir / "config/reposerver/tls"
    tls.mkdir(parents=True)
    workbench.run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=repo"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", tls / "tls.key", "-out", tls / "tls.crt"),
    )
    workbench.repo_server(FLOTILLA, "--tlsmaxversion", "1.2", env={"ARGOCD_APP_CONF_PATH": f"{workbench.dir}/config"})
    assert call(workbench, "Check", {}, flags=("-cacert", str(tls / "tls.crt"))) == {"status": 1}
    context = ssl.create_default_context(cafile=tls / "tls.crt")
    with context.wrap_socket(socket.socket(), server_hostname="127.0.0.1") as link:
        link.connect(("127.0.0.1", workbench.repo_port))
        assert link.cipher()[:2] == ("ECDHE-RSA-AES256-GCM-SHA384", "TLSv1.2")


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--otlp-address", "127.0.0.1:1"], "--otlp-address"),
        (["--tlsminversion", "1.0"], "1.2|1.3"),
        (["--tlsminversion", "1.3", "--tlsmaxversion", "1.2"], "above the highest"),
        (["--tlsciphers", "TLS_MADE_UP"], "TLS_MADE_UP"),
        (["--plugin-tar-exclude", "[a"], "--plugin-tar-exclude"),
        (["--port", "70000"], "--port"),
        (["--metrics-port", "70000"], "--metrics-port"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(workbench, flags, text):
    local = ["--address", "127.0.0.1", "--port", free_port(), "--metrics-address", "127.0.0.1"]
    done = workbench.flotilla("repo-server", *local, "--metrics-port", free_port(), *flags, check=False)
    assert done.returncode == 2
    assert text in done.stderr


def test_what_credentials_fetched_serves_nobody_else(both):
    stock, ours, repo = both
    with contextlib.closing(WebServer(git_backend(stock, basic()))) as host:
        url = f"{host.url}/repo"
        request = render(repo, "plain", repoURL=url) | {"revision": repo.first}
        assert call(ours, "GenerateManifest", request | {"repo": {"repo": url} | LOGIN})["manifests"]
        for login in ({}, LOGIN | {"password": "wrong-guess"}):
            at = {"repo": {"repo": url} | login}
            for method, message in (
                ("GenerateManifest", request),
                ("GetAppDetails", {"source": request["source"]}),
                ("GetGitFiles", {"revision": repo.first}),
                ("GetRevisionMetadata", {"revision": repo.first}),
            ):
                with pytest.raises(GrpcError, match="(?i)username|authentication") as refusal:
                    call(ours, method, message | at)
                assert "wrong-guess" not in refusal.value.message
    assert LOGIN["password"] not in ours.server.output()


def test_chart_answers_equal_argocds(both):
    stock, ours, _ = both
    files = {"/demo-1.2.3.tgz": tgz({name.replace("chart/", "demo/"): text for name, text in CHART.items()})}
    entry = {"apiVersion": "v2", "name": "demo", "version": "1.2.3", "urls": ["demo-1.2.3.tgz"]}
    files["/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": {"demo": [entry]}}).encode()
    with contextlib.closing(WebServer(lambda request: (200, {}, files[request.path]))) as host:
        at = {"repo": {"repo": host.url, "type": "helm"}}
        source = {"repoURL": host.url, "chart": "demo", "targetRevision": "1.x"}
        for method, request in (
            ("TestRepository", at),
            ("GetHelmCharts", at),
            ("GetRevisionChartDetails", at | {"name": "demo", "revision": "1.2.3"}),
            (
                "ResolveRevision",
                at | {"app": {"spec": {"sources": [{}, source]}}, "sourceIndex": 1, "ambiguousRevision": "1.x"},
            ),
            ("GenerateManifest", at | {"source": source, "appName": "demo"}),
        ):
            expected = outcome(stock, method, request)
            assert isinstance(expected, dict), method
            assert outcome(ours, method, request) == expected
