"""Rewrites the tables of docs/configuration.md from the flag tables. With --check, only says whether they are stale."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/configuration.md"
MARK = "<!-- `make configuration` writes the rest of this page from the flag tables in src/cli. -->\n"
INERT = {
    "refused": ("Refused settings", "Any value but the default stops the process at its start."),
    "ignored": ("Settings without effect", "Each is accepted, and logged once as having no effect."),
}


class Flag(NamedTuple):
    name: str | None
    letter: str
    type: str
    choices: str | None
    default: str | None
    help: str
    variable: str | None

    def synopsis(self) -> str:
        if not self.name:
            return ""
        short = f"-{self.letter}, " if self.letter else ""
        return f"{short}--{self.name} {'' if self.type in INERT else self.choices or self.type}".strip()


def code(text: str | None) -> str:
    return f"`{text}`" if text else ""


def table(*rows: list[str]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def prose(text: str) -> str:
    return text.replace("*", "\\*").replace("<", "&lt;")


def read_flags() -> dict[Flag, tuple[str, list[str]]]:
    """Each distinct flag, with the title of its group and the commands that take it."""
    flags: dict[Flag, tuple[str, list[str]]] = {}
    for command in json.loads(subprocess.check_output([ROOT / "build/dev/tests/drivers/flags", "--describe"])):
        for row in command["flags"]:
            title = row.pop("group") or "Flags"
            flags.setdefault(Flag(**row), (title, []))[1].append(command["name"])
    return flags


def sections() -> list[str]:
    flags = read_flags()
    groups: dict[tuple[str, tuple[str, ...]], list[Flag]] = {}
    for flag, (title, commands) in flags.items():
        if flag.type not in INERT:
            groups.setdefault((title, tuple(commands)), []).append(flag)

    parts = []
    for (title, names), members in groups.items():
        rows = [[code(f.synopsis()), code(f.default), prose(f.help), code(f.variable)] for f in members]
        everywhere = len(names) == len({name for _, commands in flags.values() for name in commands})
        heading = f"{title}: {'every command' if everywhere else ', '.join(map(code, names))}"
        parts.append(f"## {heading}\n\n" + table(["Flag", "Default", "Meaning", "Argo CD's variable"], *rows))
    for kind, (heading, note) in INERT.items():
        rows = [
            [code(flag.synopsis()), code(flag.variable), ", ".join(map(code, commands)), prose(flag.help)]
            for flag, (_, commands) in flags.items()
            if flag.type == kind
        ]
        parts.append(f"## {heading}\n\n{note}\n\n" + table(["Flag", "Variable", "Commands", "Why"], *rows))
    return parts


def main() -> int:
    before = PAGE.read_text()
    after = "\n".join([before[: before.index(MARK)] + MARK, *sections()])
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(after)
    elif after != before:
        print("docs/configuration.md differs from the flag tables: run `make configuration`", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
