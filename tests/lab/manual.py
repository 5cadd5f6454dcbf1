"""The pages of the manual, and the commands that they show."""

from __future__ import annotations

import re
from pathlib import Path

from .tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def scripts(text: str) -> list[str]:
    """Each `sh` block, and the typed lines of each transcript."""
    found = []
    for language, body in FENCE.findall(text):
        if language in ("sh", "bash"):
            found.append(body)
        elif language in ("console", ""):
            found.append("".join(re.findall(r"^ *\$ ((?:.*\\\n)*.*\n)", body, re.MULTILINE)))
    return found


def script(page: str, containing: str) -> str:
    """The one block of a page that has this text."""
    (found,) = (body for body in scripts((ROOT / page).read_text()) if containing in body)
    return found


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
