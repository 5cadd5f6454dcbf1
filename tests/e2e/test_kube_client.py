"""The Kubernetes client, on the real API server and, for replies that it will not give on demand, a scripted one."""

import http.server
import json
import time

import pytest
from kube_client import Driver, connected_driver, write_kubeconfig  # noqa: F401 (the `driver` fixture)

from lab import in_background, in_parallel, wait_for
from lab.apiserver import make_certificate
from lab.relay import Relay
from lab.util import replace_file

WHO_AM_I = {"method": "POST", "path": "/apis/authentication.k8s.io/v1/selfsubjectreviews", "body": {"metadata": {}}}


def connect(lab, driver, user=None, **cluster):
    server = lab.plane.apiserver
    cluster = {"server": server.url, "certificate-authority": str(server.ca)} | cluster
    driver("connect", kubeconfig=write_kubeconfig(lab.dir / "config", cluster, user or {"token": lab.token}))


def who(driver, **options):
    return driver("send", **WHO_AM_I, **options)["status"]["userInfo"]["username"].rpartition(":")[2]


def test_refusals_carry_the_servers_message(lab, driver):
    create = {"method": "POST", "path": lab.path("configmaps")}
    driver("send", **create, body={"metadata": {"name": "a"}})
    for request, kind, code, message in [
        (create | {"body": {"metadata": {"name": "a"}}}, "conflict", 409, '"a" already exists'),
        (create | {"body": {"metadata": {"name": "A_"}}}, "invalid", 422, "metadata.name"),
        ({"path": lab.path("configmaps", "b")}, "not found", 404, '"b" not found'),
        ({"path": lab.path("configmaps"), "impersonate": "nobody"}, "denied", 403, 'User "nobody" cannot list'),
        ({"path": "/version", "impersonate": "a\r\nX: y"}, "invalid", 0, "line break"),
    ]:
        error = driver.failure("send", **request)
        assert (error.kind, error.code) == (kind, code)
        assert message in str(error)
    assert [event.shard for event in lab.wait("the audit log", lab.writes)] == ["driver"]


def test_a_read_only_or_fenced_client_changes_nothing(lab, driver):
    lab.create("configmaps", {"metadata": {"name": "a"}})
    path = lab.path("configmaps", "a")
    assert "fenced" in str(driver.failure("send", method="DELETE", path=path, sends_allowed=0))
    driver("connect", read_only=True)
    driver("send", method="DELETE", path=path + "?dryRun=All")
    driver("send", method="DELETE", path=path, body={"dryRun": ["All"]})
    assert "read-only" in str(driver.failure("send", method="DELETE", path=path))
    assert "read-only" in str(driver.failure("send", method="DELETE", path=path + "?dryRun=All", body={}))
    assert lab.get("configmaps", "a")


def test_discovery_and_schemas(driver):
    found = driver("discover", group="autoscaling", kind="HorizontalPodAutoscaler")
    assert found["path"] == "/apis/autoscaling/v2/namespaces/ns/horizontalpodautoscalers/a%20b"
    assert found["version"] == driver("send", path="/version")["gitVersion"][1:].split("-")[0].split("+")[0]
    assert {"v1", "v1/Pod", "autoscaling/v1/HorizontalPodAutoscaler"} <= set(found["apiVersions"])
    assert "v1/Binding" not in found["apiVersions"]
    assert driver("discover", group="", kind="Namespace")["path"] == "/api/v1/namespaces/a%20b"
    assert driver.failure("discover", group="apps", kind="Nothing").kind == "not found"
    assert "io.k8s.api.batch.v1.Job" in driver("openapi", api_version="batch/v1")["components"]["schemas"]


def test_a_rotated_token_file_is_read_when_the_old_token_is_rejected(lab, driver):
    (lab.dir / "token").write_text("expired\n")
    connect(lab, driver, {"tokenFile": "token"})
    assert driver.failure("send", **WHO_AM_I).code == 401
    replace_file(lab.dir / "token", lab.service_account("second") + "\r\n")
    assert who(driver) == "second"


def test_exec_credentials_are_kept_until_they_expire(lab, driver):
    def offer(token, **status):
        replace_file(lab.dir / "offer", json.dumps({"kind": "ExecCredential", "status": {"token": token} | status}))

    script = 'echo "$KUBERNETES_EXEC_INFO" >> "$DIR/runs"; cat "$DIR/offer"'
    command = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    connect(
        lab, driver, {"exec": command | {"env": [{"name": "DIR", "value": str(lab.dir)}], "provideClusterInfo": True}}
    )
    offer(lab.token, expirationTimestamp="2001-01-01T00:00:00Z")
    assert who(driver) == "engine"
    offer(lab.service_account("second"))
    lab.wait("the new token", lambda: who(driver) == "second")
    runs = (lab.dir / "runs").read_text()
    assert [who(driver) for _ in range(3)] == ["second"] * 3
    assert (lab.dir / "runs").read_text() == runs
    assert json.loads(runs.splitlines()[0])["spec"]["cluster"]["server"] == lab.plane.apiserver.url

    connect(lab, driver, {"exec": {"command": "no-such-login", "installHint": "install it first"}})
    error = driver.failure("send", path="/version")
    assert error.kind == "unavailable"
    assert "no-such-login" in str(error) and "install it first" in str(error)


def test_the_servers_certificate_is_checked(lab, driver):
    make_certificate(lab.dir / "other.key", lab.dir / "other.crt")
    for cluster in [
        {"certificate-authority": "other.crt"},
        {"certificate-authority": ""},
        {"tls-server-name": "other"},
    ]:
        connect(lab, driver, **cluster)
        assert "certificate" in str(driver.failure("send", path="/version"))
    for cluster in [{"certificate-authority": "", "insecure-skip-tls-verify": True}, {"tls-server-name": "localhost"}]:
        connect(lab, driver, **cluster)
        assert who(driver) == "engine"


def test_a_proxy_carries_the_requests(lab, driver):
    with Relay(lab.plane.apiserver.port, proxy=True) as proxy:
        connect(lab, driver, **{"proxy-url": f"http://127.0.0.1:{proxy.port}"})
        assert [who(driver), who(driver)] == ["engine", "engine"]
        assert proxy.tunnels == [f"127.0.0.1:{lab.plane.apiserver.port}"]


def test_a_connection_that_stops_answering_is_replaced(lab, driver):
    with Relay(lab.plane.apiserver.port) as relay:
        connect(lab, driver, server=f"https://127.0.0.1:{relay.port}")
        assert who(driver) == "engine"
        relay.forget()
        assert driver.failure("send", path="/version", timeout_ms=500).kind == "timeout"
        assert who(driver) == "engine"


def test_an_informer_pages_and_resumes(lab, driver):
    def create(name, **labels):
        lab.api.create(collection, {"metadata": {"name": name, "labels": labels}})

    collection = lab.path("configmaps")
    in_parallel(lambda n: create(f"c{n}", wanted="yes"), range(510), 4)
    create("unwanted")
    with Relay(lab.plane.apiserver.port) as relay:
        connect(lab, driver, server=f"https://127.0.0.1:{relay.port}")
        driver("inform", namespace=lab.dest, selector="wanted in (yes)")
        *listed, end = driver.hear("listed")
        assert sorted(name for _, name, _ in listed) == sorted(f"c{n}" for n in range(510))
        assert {(item["apiVersion"], item["kind"]) for _, _, item in listed} == {("v1", "ConfigMap")}

        relay.forget()
        lab.delete("configmaps", "c1")
        lab.patch("configmaps", "c2", {"data": {"text": 'ü "}\\' * 20000}})
        relay.cut()
        heard = driver.hear("seen", "c2")
        assert [told[:2] for told in heard] == [["deleted", "c1"], ["seen", "c2"]]
        assert heard[1][2]["data"]["text"] == 'ü "}\\' * 20000

        create("drop-the-informer", wanted="yes")
        create("later", wanted="yes")
        assert len(driver.hear("seen", "drop-the-informer")) == 1
        assert who(driver) == "engine"
        assert driver("told") == []


class Scripted(http.server.ThreadingHTTPServer):
    """Gives the replies queued for a path in turn, as (status, body, headers), then 503."""

    daemon_threads = True

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.path, time.monotonic(), self.headers))
            queued = self.server.replies.get(self.path.partition("?")[0])
            status, body, *headers = queued.pop(0) if queued else (503, "busy")
            if status is None:
                return
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass


@pytest.fixture
def scripted(workbench):
    with Scripted(("127.0.0.1", 0), Scripted.Handler) as server, Driver(workbench) as driver:
        server.replies, server.requests = {}, []
        in_background(server.serve_forever, 0.05)
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        driver("connect", kubeconfig=write_kubeconfig(workbench.dir / "config", cluster, {"token": "secret"}))
        yield server, driver
        server.shutdown()


def test_429_is_retried_after_the_time_asked_and_the_guard_is_asked_again(scripted):
    server, driver = scripted
    server.replies["/x"] = [(429, "", ("Retry-After", "1")), (200, {"ok": True}), (429, "")]
    assert driver("send", method="POST", path="/x", body={}) == {"ok": True}
    (_, first, headers), (_, second, _) = server.requests
    assert second - first >= 1
    assert headers["User-Agent"].endswith(" shard/driver")
    assert "Authorization" not in headers
    assert "fenced" in str(driver.failure("send", method="POST", path="/x", body={}, sends_allowed=1))
    assert len(server.requests) == 3


def test_a_write_that_may_have_happened_is_not_sent_again(scripted):
    server, driver = scripted
    server.replies["/x"] = [(None, ""), (504, "", ("Retry-After", "1")), (None, ""), (200, {})]
    assert driver.failure("send", method="POST", path="/x", body={}).kind == "unavailable"
    assert driver.failure("send", method="POST", path="/x", body={}).code == 504
    assert driver("send", path="/x") == {}
    assert len(server.requests) == 4


def test_a_refusal_stands_though_its_body_is_cut_short(scripted):
    server, driver = scripted
    server.replies["/x"] = [(status, "{", ("Content-Length", "100")) for status in (409, 200)]
    assert driver.failure("send", method="POST", path="/x", body={}).code == 409
    assert driver.failure("send", method="POST", path="/x", body={}).kind == "unavailable"


def test_only_a_complete_list_reports_deletions(scripted):
    def page(*items, **metadata):
        objects = [{"metadata": {"name": name, "uid": uid, "resourceVersion": "1"}} for name, uid in items]
        return {"metadata": {"resourceVersion": "5"} | metadata, "items": objects}

    server, driver = scripted
    server.replies["/api/v1/configmaps"] = [
        (200, page(("kept", "1"), ("gone", "2"), ("replaced", "3"))),
        (200, {"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
        (200, '{"metadata":{"resourceVersion":"6"},"items":['),
        (200, {"kind": "Status"}),
        (200, page(("replaced", "4"), **{"continue": "a+b"})),
        (200, page(("kept", "1"))),
    ]
    driver("inform")
    told = [tuple(told[:2]) for told in driver.hear("deleted", "gone")]
    assert told[4:] == [("deleted", "replaced"), ("seen", "replaced"), ("deleted", "gone"), ("listed", "")]
    assert "resourceVersion=5" in server.requests[1][0]
    assert "continue=a%2Bb" in server.requests[5][0]


def listing(version, **objects):
    items = [{"metadata": {"name": name, "uid": name, "resourceVersion": at}} for name, at in objects.items()]
    return 200, {"metadata": {"resourceVersion": version}, "items": items}


@pytest.mark.parametrize(
    "after_the_cut",
    [
        pytest.param([listing("40")], id="the server is behind us"),
        pytest.param([(503, "", ("Retry-After", "1"))] * 2, id="the server was away, and may have passed us"),
    ],
)
def test_a_watch_lists_again_after_what_may_be_a_restore(scripted, after_the_cut):
    server, driver = scripted
    server.replies["/api/v1/configmaps"] = [
        listing("100", a="90", b="95"),
        (200, ""),
        *after_the_cut,
        listing("120", a="30"),
    ]
    driver("inform")
    told = [tuple(told[:2]) for told in driver.hear("deleted", "b")]
    assert told[3:] == [("seen", "a"), ("deleted", "b"), ("listed", "")]


def test_discovery_without_aggregation_survives_a_broken_group(scripted):
    def group(name):
        return {"name": name, "versions": [{"version": "v1"}, {"version": "v2"}], "preferredVersion": {"version": "v2"}}

    def resources(kind):
        names = ["things/status", "things"]
        return 200, {"resources": [{"name": name, "kind": kind, "verbs": ["list", "watch"]} for name in names]}

    server, driver = scripted
    replies = {
        "/version": (200, {"gitVersion": "v1.25.3-eks-1"}),
        "/api": (200, {"kind": "APIVersions", "versions": ["v1"]}),
        "/apis": (200, {"kind": "APIGroupList", "groups": [group("good.io"), group("broken.io")]}),
        "/api/v1": resources("Pod"),
        "/apis/good.io/v1": resources("Thing"),
        "/apis/good.io/v2": resources("Thing"),
    }
    server.replies.update({path: [reply] * 4 for path, reply in replies.items()})
    assert driver("discover", group="good.io", kind="Thing") == {
        "path": "/apis/good.io/v2/things/a%20b",
        "version": "1.25.3",
        "apiVersions": ["good.io/v1", "good.io/v1/Thing", "good.io/v2", "good.io/v2/Thing", "v1", "v1/Pod"],
    }
    assert driver.failure("discover", group="broken.io", kind="Thing").kind == "unavailable"


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/apis", '{"kind":"APIGroupList","groups":[{"name":"a.io","versions":[{"version":"v1"}]}'),
        ("/apis", '{"kind":"APIGroupDiscoveryList","items":[{"metadata":'),
        ("/apis/a.io/v1", '{"resources":[{"name":"things","kind":"Thing"}'),
        ("/apis/a.io/v1", "<html>Sign in</html>"),
    ],
)
def test_a_damaged_discovery_reply_does_not_mean_that_a_kind_is_gone(scripted, path, reply):
    server, driver = scripted
    replies = {
        "/version": {"gitVersion": "v1.25.3"},
        "/api": {"kind": "APIVersions", "versions": []},
        "/apis": {"kind": "APIGroupList", "groups": [{"name": "a.io", "versions": [{"version": "v1"}]}]},
        path: reply,
    }
    server.replies.update({where: [(200, body)] * 2 for where, body in replies.items()})
    assert driver.failure("discover", group="a.io", kind="Thing").kind == "unavailable"


def test_a_credential_plugin_is_run_again_after_a_bad_answer(workbench, scripted):
    def offer(expiry):
        replace_file(workbench.dir / "offer", json.dumps({"status": {"token": "t", "expirationTimestamp": expiry}}))

    server, driver = scripted
    server.replies["/x"] = [(200, {})] * 1000
    cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
    user = {"exec": {"command": "cat", "args": [str(workbench.dir / "offer")]}}
    driver("connect", kubeconfig=write_kubeconfig(workbench.dir / "config", cluster, user))
    offer("2000-01-01T00:00:00Z")
    driver("send", path="/x")
    offer("soon")
    assert "RFC 3339" in str(wait_for("the bad answer", lambda: driver.failure("send", path="/x")))
    offer("2999-01-01T00:00:00Z")
    assert wait_for("the good answer", lambda: driver.failure("send", path="/x") is None)


STARTING = (500, "[+]ping ok\n[-]poststarthook/crd-informer-synced failed: reason withheld\nreadyz check failed")
STARTED = (200, "ok")


@pytest.mark.parametrize(
    ("readiness", "kind"),
    [
        ([STARTING, STARTED], "unavailable"),
        ([STARTED, STARTING], "unavailable"),
        ([STARTED, STARTED], "not found"),
        ([(500, "[-]etcd failed: reason withheld\n[+]poststarthook/crd-informer-synced ok")] * 2, "not found"),
        ([(403, "forbidden")] * 2, "not found"),
    ],
)
def test_only_a_server_that_has_started_can_tell_that_a_kind_is_gone(scripted, readiness, kind):
    server, driver = scripted
    server.replies |= {
        "/readyz": list(readiness),
        "/version": [(200, {"gitVersion": "v1.34.0"})],
        "/api": [(200, {"kind": "APIVersions", "versions": []})],
        "/apis": [(200, {"kind": "APIGroupList", "groups": []})],
    }
    assert driver.failure("discover", group="a.io", kind="Thing").kind == kind


@pytest.mark.own_plane
def test_custom_kinds_outlast_a_restart_of_the_api_server(lab, driver):
    before = driver("discover", group="argoproj.io", kind="Application")
    lab.plane.apiserver.kill()
    restart = in_background(lab.plane.apiserver.start)
    while restart.is_alive():
        failure = driver.failure("discover", group="argoproj.io", kind="Application")
        assert not failure or failure.kind != "not found"
    assert driver("discover", group="argoproj.io", kind="Application") == before
