"""One kube-apiserver, with a certificate of its own."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from .api import LINK_ERRORS, Api
from .process import Process
from .tools import tool
from .util import Json, replace_file


def make_certificate(key: Path, certificate: Path) -> None:
    """Self-signed, so it is its own CA."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj /CN=lab"
    files = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", str(key), "-out", str(certificate)]
    subprocess.run([tool("openssl"), *request.split(), *files], check=True, capture_output=True)


class ApiServer:
    def __init__(self, directory: Path, port: int, admin_token: str, flags: list[str]) -> None:
        self.dir, self.port, self.url = directory, port, f"https://127.0.0.1:{port}"
        self.ca = directory / "tls.crt"
        self.process: Process | None = None
        self._admin_token, self._flags = admin_token, flags
        directory.mkdir(exist_ok=True)
        if not self.ca.exists():
            make_certificate(directory / "tls.key", self.ca)
        self.api = Api(port, self.ca, admin_token)

    def _ready(self) -> bool:
        try:
            return bool(self.api.get("/readyz") == "ok")
        except LINK_ERRORS:
            return False

    def start(self, *flags: Any) -> None:
        """Start it and wait until it is ready. Flags given here override the usual ones."""
        self.process = Process(
            [
                tool("kube-apiserver"),
                "--bind-address=127.0.0.1",
                f"--secure-port={self.port}",
                f"--tls-cert-file={self.ca}",
                f"--tls-private-key-file={self.dir}/tls.key",
                *self._flags,
                *flags,
            ],
            {},
            self.dir / "kube-apiserver.log",
        )
        self.process.wait_until(self._ready, 240)

    def cpu_s(self) -> float:
        """0 for a server that another process started."""
        return self.process.cpu_s() if self.process else 0

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def restart(self, *flags: Any) -> None:
        self.kill()
        self.start(*flags)

    def use_certificate(self, key: Path, certificate: Path) -> None:
        """Restart with another certificate. Not for the plane's first server, whose other clients trust the old one."""
        replace_file(self.dir / "tls.key", key.read_text())
        replace_file(self.ca, certificate.read_text())
        self.api = Api(self.port, self.ca, self._admin_token)
        self.restart()

    def write_kubeconfig(self, path: Path, user: Json, namespace: str = "default", ca: Path | None = None) -> Path:
        """user is the kubeconfig's own, such as {"token": ...}."""
        replace_file(
            path,
            json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "current-context": "lab",
                    "clusters": [
                        {"name": "lab", "cluster": {"server": self.url, "certificate-authority": str(ca or self.ca)}}
                    ],
                    "users": [{"name": "lab", "user": user}],
                    "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}],
                }
            ),
        )
        return path
