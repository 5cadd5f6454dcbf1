"""The benchmark's figures as a Markdown table and an SVG chart."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from fleet import Figures

Results = dict[str, Figures]
COLUMNS = {"argocd": "Argo CD", "argocd-tuned": "Argo CD, tuned", "flotilla": "Flotilla", "floor": "Floor"}
BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    unit: str


ROWS = (
    Row("cold_s", "First sync of the fleet", "s"),
    Row("cold_cpu_s", "CPU for it, children included", "s"),
    Row("cold_apiserver_cpu_s", "The API server's CPU for it", "s"),
    Row("commit_live_s", "One-directory commit, until it is live", "s"),
    Row("commit_all_s", "Until all show the new revision", "s"),
    Row("commit_cpu_s", "CPU for that commit", "s"),
    Row("drift_s", "Drift healed (median)", "s"),
    Row("restart_heal_s", "Drift healed after a restart", "s"),
    Row("controller_peak_mib", "Peak memory of the controller", "MiB"),
    Row("total_peak_mib", "Peak memory of all roles", "MiB"),
)


def short(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def ratios(results: Results) -> Iterator[tuple[Row, float]]:
    for row in ROWS:
        yield row, results["argocd-tuned"][row.key] / results["flotilla"][row.key]


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores ({model[1] if model else os.uname().machine}) and {memory:.0f} GiB"


def table(results: Results, apps: int) -> str:
    names = [name for name in COLUMNS if name in results]
    lines = [["Figure", *(COLUMNS[name] for name in names), "Tuned ÷ Flotilla"], ["---"] * (len(names) + 2)]
    for row, ratio in ratios(results):
        cells = [f"{short(results[name][row.key])} {row.unit}" if row.key in results[name] else "" for name in names]
        lines.append([row.label, *cells, f"**{short(ratio)}**"])
    text = f"{apps} Applications, on {hardware()}.\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if "idle_core_percent" in results["flotilla"]:
        text += (
            f"\nAt rest, polls included, Flotilla used {short(results['flotilla']['idle_core_percent'])}% of a core.\n"
        )
    return text


def chart(results: Results) -> str:
    """One bar a ratio, on a logarithmic axis."""
    left, width, top, step = 270, 420, 50, 28
    bars = list(ratios(results))
    decades = max(2, math.ceil(math.log10(max(ratio for _, ratio in bars))))
    bottom = top + step * len(bars)

    def x_of(ratio: float) -> float:
        return round(left + width * math.log10(max(ratio, 1)) / decades, 1)

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="26" font-weight="bold">Times faster or smaller than tuned Argo CD</text>',
    ]
    for decade in range(decades + 1):
        x = x_of(10**decade)
        parts.append(f'<path d="M{x} {top}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle" fill="#666">{10**decade}</text>')
    for index, (row, ratio) in enumerate(bars):
        y, end = top + step * index, x_of(ratio)
        parts += [
            f'<text x="{left - 8}" y="{y + 18}" text-anchor="end">{escape(row.label)}</text>',
            f'<rect x="{left}" y="{y + 5}" width="{end - left:.1f}" height="18" fill="#3b82c4"/>',
            f'<text x="{end + 6:.1f}" y="{y + 18}">{short(ratio)}</text>',
        ]
    size = f'width="{left + width + 50}" height="{bottom + 28}"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([header, *parts, "</svg>\n"])


def publish(results: Results, apps: int, page: Path) -> None:
    """Replace the table in the page, and the chart beside it."""
    before, _, rest = page.read_text().partition(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{table(results, apps)}{END}{rest.partition(END)[2]}")
    page.with_suffix(".svg").write_text(chart(results))
