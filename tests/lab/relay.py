"""Stands between a client and a server, for when the network has to fail."""

import contextlib
import socket
import socketserver
from typing import Any

from .util import in_background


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
            for link in (request, upstream):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links += [request, upstream]
            in_background(self._pump, upstream, request)
            self._pump(request, upstream)
