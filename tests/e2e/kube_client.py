"""Talks to tests/drivers/kube_driver.c."""

import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from lab import Json, Lab, Workbench, flotilla_binary, wait_for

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


@pytest.fixture(name="driver")
def connected_driver(lab: Lab) -> Iterator[Driver]:
    """In a module that imports this, `driver` is one on the lab's API server, in place of conftest's."""
    with Driver(lab) as running:
        running("connect")
        yield running


def write_kubeconfig(path: Path, cluster: Json, user: Json) -> str:
    context = {"name": "c", "context": {"cluster": "c", "user": "u"}}
    entries = {"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]}
    path.write_text(json.dumps({"current-context": "c", "contexts": [context]} | entries))
    return str(path)
