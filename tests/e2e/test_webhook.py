"""`--webhook-address`: a push is live at once on every shard, with no poll."""

import base64
import hashlib
import hmac
import http.client
import json
import socket
from urllib.parse import urlencode

import pytest

from lab import config_map, free_port

NO_POLLS = ("--app-resync", "0")
SECRETS = {
    "webhook.github.secret": "hub\n",
    "webhook.gitlab.secret": "$hooks:lab",
    "webhook.bitbucket.uuid": "{a-uuid}",
    "webhook.bitbucketserver.secret": "$other",
    "other": "bucket",
    "webhook.gogs.secret": "tea",
    "webhook.azuredevops.username": "az",
    "webhook.azuredevops.password": "ure",
}


def mac(secret, body):
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def github(web_url, secret="hub"):
    body = json.dumps({"repository": {"html_url": web_url}}).encode()
    return body, {"X-Hub-Signature-256": f"sha256={mac(secret, body)}"}


def deliveries(web_url):
    """What each host sends, cut down to the fields that name the repository."""

    def text(payload):
        return json.dumps(payload).encode()

    plain = text({"repository": {"html_url": web_url}})
    form = urlencode({"payload": plain}).encode()
    server = text({"repository": {"links": {"clone": [{"href": "ssh://git@other.test/x.git"}, {"href": web_url}]}}})
    return {
        "github": github(web_url),
        "github-form": (form, {"X-Hub-Signature-256": f"sha256={mac('hub', form)}"}),
        "gitlab": (text({"project": {"web_url": web_url}}), {"X-Gitlab-Token": "lab"}),
        "bitbucket": (text({"repository": {"links": {"html": {"href": web_url}}}}), {"X-Hook-UUID": "{a-uuid}"}),
        "bitbucket-server": (server, {"X-Hub-Signature": f"sha256={mac('bucket', server)}"}),
        "gitea": (plain, {"X-Gogs-Signature": mac("tea", plain)}),
        "azure": (
            text({"resource": {"repository": {"remoteUrl": web_url}}}),
            {"Authorization": "Basic " + base64.b64encode(b"az:ure").decode()},
        ),
    }


def post(port, body, headers, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, "/api/webhook", body, headers | {"Connection": "close"})
        return connection.getresponse().status
    finally:
        connection.close()


def set_secrets(lab, data):
    lab.delete("secrets", "argocd-secret", lab.ns)
    lab.secret("argocd-secret", data)


def receiver(lab, *flags):
    port = free_port()
    shard = lab.up("--webhook-address", f"127.0.0.1:{port}", *NO_POLLS, *flags)
    shard.wait_for_log("/api/webhook")
    return shard, port


def test_a_push_from_each_host_reaches_every_shard_with_one_write(lab):
    set_secrets(lab, SECRETS)
    labels = {"app.kubernetes.io/part-of": "argocd"}
    lab.create("secrets", {"metadata": {"name": "hooks", "labels": labels}, "stringData": {"lab": "lab"}}, lab.ns)
    # Each has a repository of its own, so that no shard learns of a commit from another's status.
    repos = {name: lab.repo(name) for name in deliveries("")}
    for name, repo in repos.items():
        repo.commit({"app/a.yaml": config_map(name, release="1")})
        lab.app(name, repo, "app")
    first, port = receiver(lab)
    second = lab.up(*NO_POLLS, name="second")
    lab.wait("a share for each shard", lambda: all(s.metric("flotilla_applications") for s in (first, second)))
    for name in repos:
        lab.wait_settled(name)

    for name, repo in repos.items():
        revision = repo.commit({"app/a.yaml": config_map(name, release="2")})
        assert post(port, *deliveries(f"https://127.0.0.1/{name}")[name]) == 200, name
        lab.wait_settled(name, revision)
    writes = [e for e in lab.requests() if e.is_write and e.ok]
    assert {e.shard for e in writes if e.resource == "configmaps" and e.verb == "patch"} == {"up", "second"}
    assert len([e for e in writes if e.name == "flotilla-pushes"]) == len(repos)
    assert first.metric("flotilla_webhook_requests_total", result="accepted") == len(repos)


def test_what_is_not_signed_is_refused(lab):
    set_secrets(
        lab, {"webhook.github.secret": "hub", "webhook.gitlab.secret": "$missing:key", "webhook.gogs.secret": ""}
    )
    shard, port = receiver(lab)
    body, headers = github("https://git.test/a")
    for wrong in (
        (body, {}),
        (body + b" ", headers),
        github("https://git.test/a", "another"),
        (body, {"X-Gitlab-Token": "$missing:key"}),
        (body, {"X-Gitlab-Token": "hub"}),
        (body, {"X-Gogs-Signature": mac("", body)}),
        (body, {"Authorization": "Basic " + base64.b64encode(b":").decode()}),
    ):
        assert post(port, *wrong) == 401, wrong
    assert lab.get("leases", "flotilla-pushes", lab.ns) is None
    assert post(port, body, headers) == 200
    assert "webhook.* keys of Secret argocd-secret" in shard.output()
    assert "hub" not in shard.output()


def test_size_rate_and_connections_are_limited(lab):
    shard, port = receiver(lab, "--webhook-allow-unsigned")
    assert post(port, github("https://git.test/a")[0], {}) == 200
    assert post(port, b"{}".ljust(4 * 2**20), {}) == 200
    assert post(port, b"not JSON", {}) == 400
    assert post(port, None, {"Content-Length": str(4 * 2**20 + 1)}) == 413
    assert post(port, None, {}, "GET") >= 400
    assert any(post(port, b"{}", {}) == 429 for _ in range(5000))

    with socket.create_connection(("127.0.0.1", port), timeout=20) as endless:
        endless.sendall(b"POST /api/webhook HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
        endless.sendall(b"0" * (4 * 2**20 + 2**15))
        assert endless.recv(1) == b""

    held = [socket.create_connection(("127.0.0.1", port), timeout=20) for _ in range(17)]
    assert held[0].recv(1) == b""
    held[1].setblocking(False)
    with pytest.raises(BlockingIOError):
        held[1].recv(1)
    for connection in held:
        connection.close()
    assert shard.running()
