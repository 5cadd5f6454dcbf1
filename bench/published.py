"""Tables of figures that a benchmark keeps up to date in the docs."""

from __future__ import annotations

from pathlib import Path

from report import hardware


def table(subject: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"{subject}, on {hardware()}.\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def replace(page: Path, command: str, text: str) -> None:
    """Put the text between the two comments that name the command."""
    begin, end = f"<!-- {command}: begin -->", f"<!-- {command}: end -->"
    before, _, rest = page.read_text().partition(begin)
    page.write_text(f"{before}{begin}\n{text}{end}{rest.partition(end)[2]}")
