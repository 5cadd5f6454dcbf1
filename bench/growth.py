"""How a repo-server's CPU time and peak memory grow with its input: each case at a size N, and at 4N.

Each figure is one GenerateManifest to a new `flotilla repo-server`, which fetches from `git daemon` on loopback.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from lab import FLOTILLA, Repo, Workbench
from lab.grpc import call

MIB = 1 << 20
Files = Iterator[tuple[str, bytes]]
OBJECT = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: n{}\ndata:\n  colour: red\n"


def chart_of(objects: int) -> Files:
    yield "app/Chart.yaml", b"apiVersion: v2\nname: many\nversion: 1.0.0\n"
    body = OBJECT.format("{{ . }}")
    yield "app/templates/all.yaml", f"{{{{ range until {objects} }}}}\n---\n{body}{{{{ end }}}}\n".encode()


def object_of(kib: int) -> Files:
    field = "    field{:06}:\n      type: string\n      description: One of many fields.\n"
    fields = "".join(map(field.format, range(kib * 1024 // len(field.format(0)))))
    yield (
        "app/crd.yaml",
        f"kind: CustomResourceDefinition\nmetadata: {{name: big}}\nspec:\n  properties:\n{fields}".encode(),
    )


def directory_of(files: int) -> Files:
    for number in range(files):
        yield f"app/object-{number}.yaml", OBJECT.format(number).encode()


def repository_of(mib: int) -> Files:
    yield "app/object.yaml", OBJECT.format(0).encode()
    rng = random.Random(1)
    for number in range(mib * 16):
        yield f"assets/{number // 100}/{number}.bin", rng.randbytes(MIB // 16)


# The last member is the number of objects that a size must render.
CASES: dict[str, tuple[str, Callable[[int], Files], int, Callable[[int], int]]] = {
    "chart": ("Objects in a chart", chart_of, 5000, lambda size: size),
    "object": ("KiB in one object", object_of, 1536, lambda _: 1),
    "directory": ("Files in a directory", directory_of, 10000, lambda size: size),
    "repository": ("MiB in a repository", repository_of, 256, lambda _: 1),
}


def commit(repo: Repo, files: Files) -> None:
    """Straight into a pack, so that a large repository is on disk only once."""
    argv = ["git", "-C", str(repo.path), "-c", "core.compression=0", "fast-import", "--quiet", "--depth=0"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env={"PATH": os.environ["PATH"]}) as importer:
        assert importer.stdin
        importer.stdin.write(b"commit refs/heads/main\ncommitter lab <lab@example.invalid> 0 +0000\ndata 0\n")
        for name, content in files:
            importer.stdin.write(f"M 644 inline {name}\ndata {len(content)}\n".encode() + content + b"\n")
    if importer.returncode:
        raise RuntimeError(f"git fast-import exited {importer.returncode}")


def own_cpu_s(pid: int) -> float:
    return sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure(files: Files, objects: int) -> tuple[float, float, float]:
    """The server's CPU seconds for the call, the same with its children's, and its peak MiB."""
    with Workbench() as bench:
        repo = bench.repo()
        commit(repo, files)
        server = bench.repo_server(FLOTILLA)
        own_before, all_before = own_cpu_s(server.pid), server.cpu_s()
        request = {"repo": {"repo": repo.url}, "source": {"path": "app", "targetRevision": "main"}, "appName": "app"}
        reply = call(bench, "GenerateManifest", request, flags=("-insecure", f"-max-msg-sz={100 * MIB}"), timeout=110)
        names = {json.loads(text)["metadata"]["name"] for text in reply["manifests"]}
        if len(names) != objects:
            raise RuntimeError(f"rendered {len(names)} objects, not {objects}")
        return own_cpu_s(server.pid) - own_before, server.cpu_s() - all_before, server.memory_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="only this one; may be repeated")
    chosen = parser.parse_args().case or CASES
    print("| Input | N, 4N | CPU, s | With Git and Helm, s | Peak memory, MiB |\n| --- | --- | --- | --- | --- |")
    for title, files_of, size, objects_of in map(CASES.__getitem__, chosen):
        small, large = (measure(files_of(n), objects_of(n)) for n in (size, 4 * size))
        cells = [f"{a:.{digits}f}, {b:.{digits}f}" for a, b, digits in zip(small, large, (3, 2, 0), strict=True)]
        print(f"| {title} | {size}, {4 * size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
