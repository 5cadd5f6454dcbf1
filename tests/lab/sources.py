"""Servers that sources come from, on loopback, and a client for the driver of src/repo."""

from __future__ import annotations

import base64
import contextlib
import getpass
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .roles import Workbench
from .tools import ROOT, MissingTool, tool
from .util import Json, free_port, in_background, listening

USER, PASSWORD = "deployer", "open-sesame"
PASSWORD_BCRYPT = "$2b$04$7fP7RXQDi0r3uh7M1JcRD.HcLKqHw7mftsDJJZy5WGKaWK/gUmnby"
LOGIN = {"username": USER, "password": PASSWORD}
CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
IMAGE_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


def basic(user: str = USER, password: str = PASSWORD) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tarball(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class SourceError(Exception):
    """Reads "kind: message"."""


class Driver:
    """tests/drivers/repos.c. `driver("files", url, revision="main")` runs that operation."""

    def __init__(self, bench: Workbench, env: dict[str, str] | None = None, **options: Any) -> None:
        program = ROOT / "build/dev/tests/drivers/repos"
        if not program.exists():
            raise MissingTool(f"{program} does not exist: run `make drivers`")
        name = f"repos-{len(bench.processes)}"
        self.socket, self.cache = bench.dir / f"{name}.sock", bench.dir / "cache"
        env = {"ARGOCD_GPG_DATA_PATH": f"{bench.dir}/gpg", "ARGOCD_GPG_ENABLED": "true"} | (env or {})
        self.process = bench.start(name, [program, self.socket, self.cache, json.dumps(options)], env)
        self.process.under_test = True
        self.process.wait_for_log("ready")

    def __call__(self, operation: str, repository: str | Json = "", **request: Any) -> Any:
        request |= {"operation": operation}
        request["repository"] = {"repo": repository} if isinstance(repository, str) else repository
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(120)
            connection.connect(str(self.socket))
            connection.sendall(json.dumps(request).encode())
            connection.shutdown(socket.SHUT_WR)
            reply = json.loads(connection.makefile("rb").read())
        if "error" in reply:
            raise SourceError(f"{reply['kind']}: {reply['error']}")
        return reply["result"]

    def mirrors(self) -> list[Path]:
        return sorted(self.cache.glob("repos-*/mirrors/*/*"))


class Authority:
    """A private CA, with a certificate for 127.0.0.1 and one for a client."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.dir = bench, bench.dir / "pki"
        self.dir.mkdir()
        self._issue("ca")
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        self._issue("client", *signed)

    def _issue(self, name: str, *flags: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        self.bench.run(
            "openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *flags, cwd=self.dir
        )

    def trust(self) -> None:
        (self.bench.dir / "tls/127.0.0.1").write_text((self.dir / "ca.crt").read_text())

    def client_certificate(self) -> Json:
        return {
            "tlsClientCertData": (self.dir / "client.crt").read_text(),
            "tlsClientCertKey": (self.dir / "client.key").read_text(),
        }


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def authorization(self) -> str:
        return self.headers.get("authorization", "")


Reply = tuple[int, dict[str, str], bytes]
UNAUTHORIZED: Reply = (401, {"WWW-Authenticate": 'Basic realm="lab"'}, b"")


def json_reply(value: Any, content_type: str = "application/json") -> Reply:
    return 200, {"Content-Type": content_type}, json.dumps(value).encode()


class WebServer:
    """Answers each request through `handle`, which a test may replace. HTTPS if it has an authority."""

    def __init__(
        self, handle: Callable[[Request], Reply], authority: Authority | None = None, client_certificates: bool = False
    ) -> None:
        self.handle = handle
        self.requests: list[Request] = []
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                owner.requests.append(request)
                status, headers, content = owner.handle(request)
                with contextlib.suppress(ConnectionError):  # Some tests kill the client.
                    self.send_response(status)
                    for name, value in ({"Content-Length": str(len(content))} | headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else content)

            do_GET = do_HEAD = do_POST = answer

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(authority.dir / "server.crt", authority.dir / "server.key")
            context.load_verify_locations(authority.dir / "ca.crt")
            context.verify_mode = ssl.CERT_REQUIRED if client_certificates else ssl.CERT_NONE
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        in_background(self._server.serve_forever, 0.02)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def git_backend(bench: Workbench, authorization: str | None = None) -> Callable[[Request], Reply]:
    """The workbench's repositories through `git http-backend`, for requests with that Authorization if one is given."""

    def handle(request: Request) -> Reply:
        if authorization and request.authorization != authorization:
            return UNAUTHORIZED
        path, _, query = request.path.partition("?")
        env = {
            "PATH": bench.env["PATH"],
            "GIT_PROJECT_ROOT": f"{bench.dir}/git",
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True, check=False)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    return handle


class Turnstile:
    """Wraps a handler, and holds back the first reply to a request whose body has `marker` until it is released."""

    def __init__(self, handle: Callable[[Request], Reply], marker: bytes) -> None:
        self.handle, self.marker = handle, marker
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, request: Request) -> Reply:
        reply = self.handle(request)
        if self.marker in request.body and not self.reached.is_set():
            self.reached.set()
            self.released.wait(120)
        return reply


class Sshd:
    """OpenSSH, admitting the current user with `self.key`."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.port, folder = bench, free_port(), bench.dir / "sshd"
        folder.mkdir()
        for name in ("host", "user", "stranger"):
            bench.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
        self.key, self.wrong_key = (folder / "user").read_text(), (folder / "stranger").read_text()
        self.known_host = f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}"
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}{bench.dir}/git"
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # As root it insists on this, and its service would make it.
        process = bench.start("sshd", ["/usr/sbin/sshd", "-D", "-e", "-f", folder / "config"])
        process.wait_until(lambda: listening(self.port))

    def trust(self) -> None:
        (self.bench.dir / "ssh/ssh_known_hosts").write_text(self.known_host)


class Proxy:
    """tinyproxy, which wants USER and PASSWORD."""

    def __init__(self, bench: Workbench) -> None:
        port, config = free_port(), bench.dir / "tinyproxy.conf"
        config.write_text(f"Listen 127.0.0.1\nPort {port}\nLogLevel Connect\nBasicAuth {USER} {PASSWORD}\n")
        self.process = bench.start("proxy", [tool("tinyproxy"), "-d", "-c", config])
        self.process.wait_until(lambda: listening(port))
        self.url = f"http://{USER}:{PASSWORD}@127.0.0.1:{port}"

    def tunnels(self) -> int:
        return self.process.output().count("Established connection")


class Registry:
    """The reference OCI registry, over plain HTTP, which wants USER and PASSWORD."""

    def __init__(self, bench: Workbench) -> None:
        port, self.dir = free_port(), bench.dir / "registry"
        self.host = f"127.0.0.1:{port}"
        self.dir.mkdir()
        (self.dir / "users").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
        config = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self.dir)}},
            "auth": {"htpasswd": {"realm": "lab", "path": f"{self.dir}/users"}},
            "http": {"addr": self.host},
        }
        (self.dir / "config").write_text(json.dumps(config))
        process = bench.start("registry", [tool("docker-registry"), "serve", self.dir / "config"])
        process.wait_until(lambda: listening(port))

    def send(self, method: str, path: str, body: bytes | None = None, **headers: str) -> Reply:
        named = {name.replace("_", "-"): value for name, value in headers.items()} | {"Authorization": basic()}
        request = urllib.request.Request(f"http://{self.host}{path}", body, named, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
                return reply.status, dict(reply.headers), reply.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code, {}, refusal.read()

    def _push_blob(self, name: str, media_type: str, content: bytes) -> Json:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        place = self.send("POST", f"/v2/{name}/blobs/uploads/")[1]["Location"].partition(self.host)[2]
        status = self.send("PUT", f"{place}&digest={digest}", content, Content_Type="application/octet-stream")[0]
        assert status == 201
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def push(self, name: str, tag: str, *layers: tuple[str, bytes], annotations: Json | None = None) -> str:
        """Returns the manifest's digest."""
        media_type = "application/vnd.oci.image.manifest.v1+json"
        manifest = {
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": self._push_blob(name, "application/vnd.oci.image.config.v1+json", b"{}"),
            "layers": [self._push_blob(name, *layer) for layer in layers],
            "annotations": annotations or {},
        }
        reply = self.send("PUT", f"/v2/{name}/manifests/{tag}", json.dumps(manifest).encode(), Content_Type=media_type)
        return reply[1]["Docker-Content-Digest"]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class ChartRegistry:
    """A handler that serves charts as a registry does, for tests that put a hosted registry's quirks in front of it."""

    def __init__(self) -> None:
        self.paths: dict[str, Reply] = {"/v2/": json_reply({})}
        self.tags: dict[str, list[str]] = {}

    def _add(self, path: str, media_type: str, content: bytes) -> Json:
        self.paths[path] = 200, {"Content-Type": media_type, "Docker-Content-Digest": digest_of(content)}, content
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}

    def push(self, name: str, version: str, archive: bytes, layer_type: str = CHART_LAYER) -> None:
        about = json.dumps({"apiVersion": "v2", "name": name.rpartition("/")[2], "version": version}).encode()
        config, layer = (
            self._add(f"/v2/{name}/blobs/{digest_of(content)}", media_type, content)
            for media_type, content in (("application/vnd.cncf.helm.config.v1+json", about), (layer_type, archive))
        )
        media_type = "application/vnd.oci.image.manifest.v1+json"
        manifest = json.dumps(
            {"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer]}
        ).encode()
        for reference in (version, digest_of(manifest)):
            self._add(f"/v2/{name}/manifests/{reference}", media_type, manifest)
        self.tags.setdefault(name, []).append(version)
        self.paths[f"/v2/{name}/tags/list"] = json_reply({"name": name, "tags": self.tags[name]})

    def __call__(self, request: Request) -> Reply:
        return self.paths.get(request.path.partition("?")[0], (404, {}, b"{}"))


def behind_login(handle: Callable[[Request], Reply], authorization: str = basic()) -> Callable[[Request], Reply]:
    return lambda request: handle(request) if request.authorization == authorization else UNAUTHORIZED
