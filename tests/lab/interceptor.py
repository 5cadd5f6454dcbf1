"""A destination cluster whose requests a test sees first, and may answer itself."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .api import LINK_ERRORS
from .installation import Lab
from .util import Json, in_background

# Takes the method, the path and the body. Gives a status and a body, or None to pass the request on.
Hook = Callable[[str, str, bytes], "tuple[int, Json | str] | None"]


class Interceptor(ThreadingHTTPServer):
    """Forwards to the lab's API server. `destination` goes into an Application's spec."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, lab: Lab, hook: Hook) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.lab, self.hook = lab, hook
        url = f"http://127.0.0.1:{self.server_port}"
        self.destination = {"server": url, "namespace": lab.dest}
        lab.secret("intercepted", {"server": url, "namespaces": lab.dest, "config": json.dumps({})}, "cluster")
        in_background(self.serve_forever, 0.05)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Interceptor

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        own = self.server.hook(self.command, self.path, body)
        with contextlib.suppress(*LINK_ERRORS):
            if own:
                self.send_response(own[0])
                self.end_headers()
                self.wfile.write((own[1] if isinstance(own[1], str) else json.dumps(own[1])).encode())
            else:
                self.forward(body)

    def forward(self, body: bytes) -> None:
        headers = dict(self.headers) | {"Authorization": f"Bearer {self.server.lab.token}"}
        with contextlib.closing(self.server.lab.api.connect(timeout=None)) as link:
            link.request(self.command, self.path, body or None, headers)
            reply = link.getresponse()
            self.send_response(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while data := reply.read1(65536):
                self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_: Any) -> None:
        pass
