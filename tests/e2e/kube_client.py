"""Talks to tests/drivers/kube_driver.c, and stands between it and a server when a test needs the network to fail."""

import contextlib
import json
import socket
import socketserver
from pathlib import Path
from typing import Any

from lab import Json, Workbench, flotilla_binary, in_background, wait_for

ERROR_KINDS = ["invalid", "not found", "conflict", "denied", "unavailable", "timeout", "too large"]


class KubeError(Exception):
    def __init__(self, reply: Json) -> None:
        super().__init__(reply["error"])
        self.kind, self.code = ERROR_KINDS[reply["kind"]], reply["code"]


class Driver:
    """driver("send", path=...) runs a command. Leaving the `with` block ends it cleanly, so that leaks are reported."""

    def __init__(self, workbench: Workbench) -> None:
        path = str(workbench.dir / f"driver-{len(workbench.processes)}.sock")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path)
            listener.listen()
            listener.settimeout(90)
            self.process = workbench.start("driver", [flotilla_binary().parent / "tests/drivers/kube_driver", path])
            self.process.under_test = True
            self.link = listener.accept()[0]
        self.link.settimeout(120)
        self.replies = self.link.makefile()
        self.heard: list[Any] = []

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        self.replies.close()
        self.link.close()
        self.process.wait()

    def __call__(self, command: str, **args: Any) -> Any:
        self.link.sendall(json.dumps({"command": command} | args).encode() + b"\n")
        reply = json.loads(self.replies.readline())
        if "error" in reply:
            raise KubeError(reply)
        return reply["result"]

    def failure(self, command: str, **args: Any) -> KubeError | None:
        try:
            self(command, **args)
        except KubeError as error:
            return error
        return None

    def hear(self, *expected: Any) -> list[Any]:
        """Wait for a callback that starts with these values, and return all of them since the last call."""

        def arrived() -> bool:
            self.heard += self("told")
            return any(tuple(told[: len(expected)]) == expected for told in self.heard)

        wait_for(f"a callback {expected}", arrived)
        heard, self.heard = self.heard, []
        return heard


def write_kubeconfig(path: Path, cluster: Json, user: Json) -> str:
    context = {"name": "c", "context": {"cluster": "c", "user": "u"}}
    entries = {"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]}
    path.write_text(json.dumps({"current-context": "c", "contexts": [context]} | entries))
    return str(path)


class Relay(socketserver.ThreadingTCPServer):
    """Forwards to one port on loopback, as a load balancer does, or with proxy=True after an HTTP CONNECT."""

    daemon_threads = True

    def __init__(self, target: int, proxy: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self.target, self.proxy, self.refusing = target, proxy, False
        self.tunnels: list[str] = []
        self._links: list[socket.socket] = []
        self._forgotten: set[socket.socket] = set()
        in_background(self.serve_forever, 0.05)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self.cut()

    def cut(self) -> None:
        """Close every connection."""
        for link in self._links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def forget(self) -> None:
        """Keep today's connections open, and discard all that they carry."""
        self._forgotten.update(self._links)

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._forgotten:
                    sink.sendall(data)
            if source not in self._forgotten:
                sink.shutdown(socket.SHUT_RDWR)

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self.refusing:
            return
        if self.proxy:
            self.tunnels.append(request.recv(4096).decode().split()[1])
            request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as upstream:
            self._links += [request, upstream]
            in_background(self._pump, upstream, request)
            self._pump(request, upstream)
