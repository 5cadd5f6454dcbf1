"""The folder in which disks and images outlast a run, and the commands that make them."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORK = Path(os.environ.get("NODE_WORK", Path.home() / ".cache/flotilla-node")).resolve()


def say(text: str) -> None:
    print(f"[{time.strftime('%T')}] {text}", file=sys.stderr, flush=True)


def run(*argv: Any, **options: Any) -> str:
    """What the command prints. If it fails, the error has all its output."""
    done = subprocess.run([str(a) for a in argv], capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return str(done.stdout).strip()


def cached(name: str, inputs: Iterable[str | bytes], make: Callable[[Path], None]) -> Path:
    """A folder that make() has filled. It is made again when the inputs change, or if it was left unfinished."""
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    folder, stamp = WORK / name, WORK / f"{name}.made"
    if not (folder.is_dir() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
        say(f"making {folder}")
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(digest.hexdigest())
    return folder


def make_disk(files: Path, disk: Path, size: str) -> None:
    run("mke2fs", "-q", "-F", "-t", "ext4", "-O", "^has_journal", "-d", files, disk, size)
