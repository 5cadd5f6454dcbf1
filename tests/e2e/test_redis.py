"""What the controller keeps in Redis for Argo CD's UI, and that syncing never depends on it."""

import gzip
import json
import socket

import pytest

from lab import FLOTILLA, config_map, free_port, listening, tool

TREE, RESOURCES = "app|resources-tree|a|1.8.3", "app|managed-resources|a|1.8.3"
CLUSTER = "cluster|info|https://kubernetes.default.svc|1.8.3"


def redis_server(lab, port, *flags, config=()):
    process = lab.start(f"redis-{port}", [tool("redis-server"), *config, "--bind", "127.0.0.1", "--port", port, *flags])
    process.wait_until(lambda: listening(port))
    return process


def ask(lab, port, *words):
    return lab.run("redis-cli", "-p", port, "--no-auth-warning", *words).stdout.strip()


def tree_names(port):
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        link.sendall(f"GET {TREE}.gz\r\n".encode())
        size = int(replies.readline()[1:])
        return [node["name"] for node in json.loads(gzip.decompress(replies.read(size)))["nodes"]] if size > 0 else None


@pytest.fixture
def repo(lab):
    repo = lab.repo()
    repo.commit({"app/one.yaml": config_map("one")})
    lab.app("a", repo, "app")
    lab.repo_server(FLOTILLA)
    return repo


def test_syncing_goes_on_without_redis_and_the_entries_come_back(lab, repo):
    port, names = free_port(), ["one"]

    def sync_another(name):
        names.append(name)
        revision = repo.commit({f"app/{name}.yaml": config_map(name)})
        lab.refresh("a")
        lab.wait_settled("a", revision)

    def wait_for_entries():
        lab.wait(
            "the entries",
            lambda: tree_names(port) == sorted(names) and ask(lab, port, "exists", f"{RESOURCES}.gz") == "1",
        )

    lab.controller(FLOTILLA, "--redis", f"127.0.0.1:{port}", "--app-resync", 0)
    lab.wait_settled("a")
    redis = redis_server(lab, port, "--save", "")
    wait_for_entries()

    redis.freeze()
    sync_another("while-stalled")
    redis.kill()
    sync_another("while-down")
    redis_server(lab, port, "--save", "")
    wait_for_entries()
    ask(lab, port, "flushall")
    wait_for_entries()

    # argocd-server answers a miss with a refresh, and looks once more as soon as the annotation is gone.
    ask(lab, port, "del", f"{TREE}.gz")
    lab.refresh("a")
    lab.wait("the refresh", lambda: not lab.get("applications", "a")["metadata"].get("annotations"))
    assert tree_names(port) == sorted(names)

    with socket.create_connection(("127.0.0.1", port), timeout=90) as link, link.makefile("rb") as replies:
        link.sendall(f"SUBSCRIBE {RESOURCES}\r\n".encode())
        assert b":1\r\n" in iter(replies.readline, b"")
        sync_another("watched")
        assert b"message\r\n" in iter(replies.readline, b"")
    assert 0 < int(ask(lab, port, "ttl", f"{TREE}.gz")) <= 3600


def test_sentinel_tls_login_and_database(lab, repo):
    cert, key = lab.dir / "redis.crt", lab.dir / "redis.key"
    lab.run(
        *(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=r",
        ),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert),
    )
    tls = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
    plain, secure, sentinel = free_port(), free_port(), free_port()
    redis_server(lab, plain, "--save", "", "--tls-port", secure, *tls)
    ask(lab, plain, "acl", "setuser", "argo", "on", ">hunter2", "~*", "&*", "+@all")
    config = lab.dir / "sentinel.conf"
    config.write_text(f"requirepass watchword\nsentinel monitor main 127.0.0.1 {secure} 1\n")
    redis_server(
        lab, free_port(), "--sentinel", "--tls-port", sentinel, "--tls-replication", "yes", *tls, config=[config]
    )
    logins = lab.dir / "logins"
    logins.mkdir()
    for name, text in {"auth_username": "argo", "auth": "hunter2\n", "sentinel_auth": "watchword"}.items():
        (logins / name).write_text(text)

    controller = lab.controller(
        FLOTILLA,
        *("--sentinel", f"127.0.0.1:{free_port()}", "--sentinel", f"127.0.0.1:{sentinel}", "--sentinelmaster", "main"),
        *("--redis-use-tls", "--redis-ca-certificate", cert, "--redis-client-certificate", cert),
        *("--redis-client-key", key, "--redisdb", 3, "--redis-compress", "none"),
        env={"REDIS_CREDS_DIR_PATH": str(logins), "REDIS_PASSWORD": "displaced"},
    )
    lab.wait("the entries", lambda: ask(lab, plain, "-n", 3, "exists", TREE, RESOURCES, CLUSTER) == "3")
    assert [resource["name"] for resource in json.loads(ask(lab, plain, "-n", 3, "get", RESOURCES))] == ["one"]
    assert "user=argo" in ask(lab, plain, "client", "list")
    assert "hunter2" not in controller.output()


def test_a_redis_that_asks_for_no_password_although_one_is_set(lab, repo):
    port = free_port()
    redis_server(lab, port, "--save", "")
    lab.controller(FLOTILLA, "--redis", f"127.0.0.1:{port}", env={"REDIS_PASSWORD": "unused"})
    lab.wait("the entries", lambda: tree_names(port) == ["one"])
