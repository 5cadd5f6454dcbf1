"""The benchmark's figures as Markdown tables and an SVG chart."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

from measuring import Figures

Results = dict[str, Figures]
FLEET_COLUMNS = {
    "argocd": "Argo CD",
    "argocd-tuned": "Argo CD, tuned",
    "flux": "Flux",
    "flotilla": "Flotilla",
    "floor": "Floor",
}
HEAVY_COLUMNS = {"flux-heavy": "Flux", "flotilla-heavy": "Flotilla"}
BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    unit: str


FLEET_ROWS = (
    Row("cold_s", "First sync of the fleet", "s"),
    Row("cold_cpu_s", "CPU for it, children included", "s"),
    Row("cold_apiserver_cpu_s", "The API server's CPU for it", "s"),
    Row("commit_live_s", "One-directory commit, until it is live", "s"),
    Row("commit_all_s", "Until all show the new revision", "s"),
    Row("commit_cpu_s", "CPU for that commit", "s"),
    Row("push_live_s", "A push to the webhook, until it is live", "s"),
    Row("push_all_s", "Until all show that revision", "s"),
    Row("drift_s", "Drift healed (median)", "s"),
    Row("restart_heal_s", "Drift healed after a restart", "s"),
    Row("controller_peak_mib", "Peak memory of the controller", "MiB"),
    Row("total_peak_mib", "Peak memory of all roles", "MiB"),
)
HEAVY_ROWS = (
    Row("install_s", "Install", "s"),
    Row("upgrade_s", "Upgrade", "s"),
    Row("upgrade_cpu_s", "The controller's CPU for it", "s"),
    Row("upgrade_apiserver_cpu_s", "The API server's CPU for it", "s"),
    Row("upgrade_dry_runs", "Dry runs for its 180 changed objects", ""),
    Row("upgrade_peak_mib", "Peak memory of the controller", "MiB"),
    Row("busy_core_percent", "CPU while one object of 500 changes five times a second", "% of a core"),
)


def short(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores ({model[1] if model else os.uname().machine}) and {memory:.0f} GiB"


def table(results: Results, columns: dict[str, str], rows: tuple[Row, ...]) -> str:
    def cell(figures: Figures, row: Row) -> str:
        return f"{short(figures[row.key])} {row.unit}".replace(" %", "%").strip() if row.key in figures else ""

    names = [name for name in columns if name in results]
    lines = [["Figure", *(columns[name] for name in names)], ["---"] * (len(names) + 1)]
    lines += [[row.label, *(cell(results[name], row) for name in names)] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines if any(line[1:]))


def tables(results: Results, apps: int) -> str:
    parts = [f"On {hardware()}.\n"]
    if results.keys() & FLEET_COLUMNS.keys():
        parts += [f"**The fleet**, of {apps} Applications:\n", table(results, FLEET_COLUMNS, FLEET_ROWS)]
    ours = results.get("flotilla", {})
    if "status_writes_s" in ours:
        parts.append(f"Writing {apps} statuses, with no controller running, took {short(ours['status_writes_s'])} s.\n")
    if "idle_core_percent" in ours:
        parts.append(f"At rest, polls included, Flotilla used {short(ours['idle_core_percent'])}% of a core.\n")
    if results.keys() & HEAVY_COLUMNS.keys():
        parts += ["**The heavy workload**, of 21 MiB of CRDs:\n", table(results, HEAVY_COLUMNS, HEAVY_ROWS)]
    return "\n".join(parts)


def chart(results: Results) -> str:
    """One bar a ratio, on a logarithmic axis."""
    left, width, top, step = 270, 420, 50, 28
    peer = "flux" if "flux" in results else "argocd-tuned"
    theirs, ours = results[peer], results["flotilla"]
    bars = [(row, theirs[row.key] / ours[row.key]) for row in FLEET_ROWS if row.key in theirs and row.key in ours]
    decades = max(2, math.ceil(math.log10(max(ratio for _, ratio in bars))))
    bottom = top + step * len(bars)

    def x_of(ratio: float) -> float:
        return round(left + width * math.log10(max(ratio, 1)) / decades, 1)

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="26" font-weight="bold">Times faster or smaller than {FLEET_COLUMNS[peer]}</text>',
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
    """Replace the tables in the page, and the chart beside it."""
    before, _, rest = page.read_text().partition(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{tables(results, apps)}{END}{rest.partition(END)[2]}")
    page.with_suffix(".svg").write_text(chart(results))
