"""Calls a repo-server or a sidecar of either engine with grpcurl, which reads the messages from proto/."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import re
import secrets
import tarfile
from collections.abc import Mapping

from .roles import Workbench
from .tools import ROOT
from .util import Json

METHODS = {
    "repository.RepoServerService": {
        "GenerateManifest": ("repo.ManifestRequest", "repo.ManifestReply"),
        "GenerateManifestWithFiles": ("stream repo.Upload", "repo.ManifestReply"),
        "UpdateRevisionForPaths": ("repo.PathsRequest", "repo.PathsReply"),
        "ResolveRevision": ("repo.ResolveRequest", "repo.ResolveReply"),
        "TestRepository": ("repo.RepoRequest", "common.Empty"),
        "ListRefs": ("repo.RepoRequest", "repo.Refs"),
        "ListApps": ("repo.AppsRequest", "repo.Apps"),
        "ListPlugins": ("common.Empty", "repo.Plugins"),
        "GetAppDetails": ("repo.DetailsRequest", "repo.Details"),
        "GetRevisionMetadata": ("repo.CommitRequest", "repo.Commit"),
        "GetRevisionChartDetails": ("repo.ChartRequest", "repo.Chart"),
        "GetHelmCharts": ("repo.RepoRequest", "repo.Charts"),
        "GetGitFiles": ("repo.FilesRequest", "repo.Files"),
        "GetGitDirectories": ("repo.DirectoriesRequest", "repo.Directories"),
    },
    "plugin.ConfigManagementPluginService": {"GenerateManifest": ("stream cmp.Upload", "cmp.Manifests")},
    "grpc.health.v1.Health": {"Check": ("probe.HealthRequest", "probe.HealthReply")},
}


class GrpcError(RuntimeError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message


def tgz(files: Mapping[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def upload(archive: bytes, chunk_field: str, **metadata: object) -> list[Json]:
    """The messages that carry an archive."""
    chunks = (base64.b64encode(archive[at : at + 1024]).decode() for at in range(0, len(archive), 1024))
    first: Json = {"metadata": {"checksum": hashlib.sha256(archive).hexdigest()} | metadata}
    return [first, *({chunk_field: {"chunk": chunk}} for chunk in chunks)]


def call(
    bench: Workbench,
    method: str,
    *messages: Json,
    plugin: str | None = None,
    flags: tuple[str, ...] = ("-insecure",),
    timeout: float = 90,
) -> Json:
    """The reply of the bench's repo-server, or of that plugin's sidecar."""
    service = next(name for name in METHODS if method in METHODS[name] and bool(plugin) == name.startswith("plugin"))
    package, _, short_name = service.rpartition(".")
    request, reply = METHODS[service][method]
    imports = "".join(f'import "{name}.proto"; ' for name in ("common", "repo", "cmp", "probe"))
    rpc = f"rpc {method}({request}) returns ({reply});"
    definition = bench.dir / f"service-{secrets.token_hex(4)}.proto"
    definition.write_text(f'syntax = "proto3"; package {package}; {imports} service {short_name} {{ {rpc} }}')
    target = (
        ["-plaintext", f"unix://{bench.dir}/plugins/{plugin}.sock"]
        if plugin
        else [*flags, f"127.0.0.1:{bench.repo_port}"]
    )
    done = bench.run(
        "grpcurl",
        *("-import-path", ROOT / "proto", "-import-path", bench.dir, "-proto", definition.name),
        *("-max-time", timeout, "-d", "@", *target, f"{service}/{method}"),
        stdin="\n".join(map(json.dumps, messages)),
        check=False,
    )
    if done.returncode:
        status = re.search(r"Code: (\w+)\n\s*Message: (.*)", done.stderr, re.DOTALL)
        raise GrpcError(status[1], status[2].strip()) if status else GrpcError("", done.stderr)
    return dict(json.loads(done.stdout))
