"""A client of Argo CD's plugin protocol that behaves as a stock repo-server does, and plugins that keep a journal."""

from __future__ import annotations

import gzip
import hashlib
import importlib
import io
import itertools
import json
import secrets
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .util import Json

# Debian's package has no type information.
grpc: Any = importlib.import_module("grpc")

SERVICE = "/plugin.ConfigManagementPluginService/"
# Field 1001 of the metadata, set to true. Only Flotilla's repo-server sends it.
HARD_REFRESH = b"\xc8\x3e\x01"
ROOT_MODES = itertools.cycle([0o755, 0o700, 0o700])
PRINT_CONFIG_MAP = """echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "'$ARGOCD_APP_NAME'"}}'"""


def _field(number: int, value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    head, size = bytearray([number << 3 | 2]), len(data)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(head) + bytes([size]) + data


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    stream = io.BytesIO(message)
    while tag := stream.read(1):
        value = shift = 0
        while (byte := stream.read(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        value |= byte << shift
        yield tag[0] >> 3, stream.read(value) if tag[0] & 7 == 2 else value


def archive(files: dict[str, str | bytes], links: dict[str, str] | None = None) -> bytes:
    """A tar.gz that, like Argo CD's, differs from call to call in its times, its root's mode and .git."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        root = tarfile.TarInfo(".")
        root.type, root.mode = tarfile.DIRTYPE, next(ROOT_MODES)
        tar.addfile(root)
        for name, content in ({".git/index": secrets.token_hex(8)} | files).items():
            data = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size, info.mtime, info.mode = len(data), int(time.time()), 0o755 if data[:2] == b"#!" else 0o644
            tar.addfile(info, io.BytesIO(data))
        for name, target in (links or {}).items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, target
            tar.addfile(info)
    return gzip.compress(out.getvalue(), 1)


class CallError(Exception):
    pass


class PendingCall:
    def __init__(self, future: Any) -> None:
        self.future = future

    def reply(self) -> list[tuple[int, Any]]:
        try:
            return list(_fields(self.future.result()))
        except grpc.RpcError as error:
            raise CallError(error.details()) from None

    def manifests(self) -> list[Json]:
        return [json.loads(text) for number, text in self.reply() if number == 1]

    def error(self) -> str:
        try:
            reply = self.reply()
        except CallError as error:
            return str(error)
        raise AssertionError(f"the call succeeded: {reply}")


class PluginClient:
    def __init__(self, socket: Path) -> None:
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"unix:{socket}", options)

    def call(
        self,
        method: str,
        source: bytes | None = None,
        env: dict[str, str] | None = None,
        path: str = ".",
        checksum: str | None = None,
        fresh: bool = False,
    ) -> PendingCall:
        source = archive({"input": "text"}) if source is None else source
        metadata = _field(2, path) + _field(3, checksum or hashlib.sha256(source).hexdigest())
        metadata += b"".join(_field(5, _field(1, name) + _field(2, value)) for name, value in (env or {}).items())
        metadata += HARD_REFRESH if fresh else b""
        chunks = [_field(2, _field(1, source[at : at + 65536])) for at in range(0, len(source), 65536)]
        stub = self.channel.stream_unary(SERVICE + method)
        return PendingCall(stub.future(iter([_field(1, metadata), *chunks]), timeout=120))

    def generate(
        self,
        app: str,
        source: bytes | None = None,
        env: dict[str, str] | None = None,
        fresh: bool = False,
        **parameters: str,
    ) -> PendingCall:
        usual = {
            "ARGOCD_APP_NAME": app,
            "ARGOCD_APP_PROJECT_NAME": "default",
            "ARGOCD_APP_REVISION": "1" * 40,
            "ARGOCD_APP_PARAMETERS": json.dumps([{"name": name, "string": text} for name, text in parameters.items()]),
            "KUBE_API_VERSIONS": "apps/v1,v1",
        }
        return self.call("GenerateManifest", source, usual | (env or {}), fresh=fresh)

    def matches(self, source: bytes, path: str = ".") -> bool:
        return bool(dict(self.call("MatchRepository", source, path=path).reply()).get(1))

    def parameters(self) -> list[tuple[str, str]]:
        """The name and the default of each."""
        announced = (dict(_fields(message)) for _, message in self.call("GetParametersAnnouncement").reply())
        return [(fields[1].decode(), fields.get(7, b"").decode()) for fields in announced]


class Journal:
    """Lets a plugin itself record when it starts and ends, and hold a run until the test lets it go."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory / "journal"
        self.dir.mkdir()
        (self.dir / "lines").touch()
        self.start = f"echo start $ARGOCD_APP_NAME $$ $ARGOCD_APP_REVISION >> {self.dir}/lines"
        self.end = f"echo end $ARGOCD_APP_NAME $$ >> {self.dir}/lines"
        self.hold = f"until [ -e {self.dir}/go -o -e {self.dir}/go-$ARGOCD_APP_NAME ]; do sleep 0.05; done"

    def plugin(self, work: str | None = None, **spec: Any) -> Json:
        """A plugin that does that work, or else is held, and prints a ConfigMap named after its Application."""
        script = "\n".join([self.start, work or self.hold, self.end, PRINT_CONFIG_MAP])
        return {"generate": {"command": ["sh", "-ec", script]}} | spec

    def release(self, app: str | None = None) -> None:
        (self.dir / (f"go-{app}" if app else "go")).touch()

    def lines(self, kind: str | None = None) -> list[list[str]]:
        lines = (line.split() for line in (self.dir / "lines").read_text().splitlines())
        return [line for line in lines if kind in (None, line[0])]

    def started(self) -> list[str]:
        return [line[1] for line in self.lines("start")]

    def pids(self) -> list[int]:
        return [int(line[2]) for line in self.lines("start")]

    def peak(self) -> int:
        return max(itertools.accumulate(1 if line[0] == "start" else -1 for line in self.lines()), default=0)


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def touch_memory(mib: int, seconds: float) -> str:
    """A command that holds that much memory for that long."""
    return f"/usr/bin/python3 -Sc 'import time; held = b\"x\" * ({mib} << 20); time.sleep({seconds})'"
