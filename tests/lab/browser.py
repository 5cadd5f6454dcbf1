"""Headless Chromium, driven over its DevTools pipe. It can resolve no host name, so it stays on loopback."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any

from .tools import tool
from .util import Json, wait_for

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]
# Chromium reads descriptor 3 and writes descriptor 4.
ON_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 0</dev/null 1>&2', "sh"]
TIMEOUT_S = 90


class Browser:
    """One page. `errors` collects its exceptions and policy violations, and `requests` the URLs that it asked for."""

    def __init__(self, directory: Path, env: dict[str, str]) -> None:
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        argv = [*ON_PIPES, tool("chromium"), *FLAGS, *sandbox, f"--user-data-dir={directory}/chromium", "about:blank"]
        with (directory / "chromium.out").open("wb") as log:
            self._process = subprocess.Popen(
                argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        self.errors: list[str] = []
        self.requests: list[str] = []
        self._unread, self._calls, self._session = b"", 0, ""

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def _receive(self) -> Json:
        assert self._process.stdout
        while b"\0" not in self._unread:
            ready = select.select([self._process.stdout], [], [], TIMEOUT_S)[0]
            if not (chunk := os.read(self._process.stdout.fileno(), 1 << 20) if ready else b""):
                raise RuntimeError("Chromium has ended, or does not answer")
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return dict(json.loads(message))

    def _note(self, method: str | None, params: Json) -> None:
        if method == "Runtime.exceptionThrown":
            self.errors.append(json.dumps(params["exceptionDetails"]))
        elif method == "Log.entryAdded" and params["entry"]["source"] == "security":
            self.errors.append(params["entry"]["text"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(params["request"]["url"])

    def call(self, method: str, **params: Any) -> Any:
        assert self._process.stdin
        self._calls += 1
        session = {"sessionId": self._session} if self._session else {}
        self._process.stdin.write(
            json.dumps({"id": self._calls, "method": method, "params": params} | session).encode()
        )
        self._process.stdin.write(b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._calls:
            self._note(message.get("method"), message.get("params", {}))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, url: str, width: int = 1280, height: int = 900) -> None:
        if not self._session:
            target = self.call("Target.createTarget", url="about:blank")["targetId"]
            self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
            for domain in ("Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Page.navigate", url=url)

    def evaluate(self, script: str) -> Any:
        result = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in result:
            raise RuntimeError(json.dumps(result["exceptionDetails"]))
        return result["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """What each matching element shows, with its white space as single spaces."""
        found = self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.innerText)")
        return [" ".join(text.split()) for text in found]

    def wait_for_text(self, selector: str, text: str) -> None:
        try:
            wait_for(text, lambda: any(text in shown for shown in self.texts(selector)), TIMEOUT_S, 0.1)
        except TimeoutError as error:
            raise AssertionError(f"no {text!r} in {selector}: {self.texts(selector)} {self.errors}") from error

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", format="png")["data"]))
