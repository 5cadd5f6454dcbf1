"""Runs many scenarios at once, as Applications of one controller."""

from __future__ import annotations

import difflib
import json
import traceback
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import]

from lab import ARGOCD, FLOTILLA, Json, Lab, in_parallel

from .scenario import Scenario

HERE = Path(__file__).parent
AT_ONCE = 24
Outcomes = dict[str, list[Json]]


def load(folder: str) -> dict[str, Any]:
    """Each scenario, or each one's expected outcome, by name."""
    return {
        name: value
        for path in sorted((HERE / folder).glob("*.yaml"))
        for name, value in yaml.safe_load(path.read_text()).items()
    }


def save_expected(outcomes: Outcomes) -> None:
    known = load("expected") | outcomes
    (HERE / "expected").mkdir(exist_ok=True)
    for path in (HERE / "scenarios").glob("*.yaml"):
        lines = ["# Recorded from Argo CD by `scripts/differential --record`: what each step changed."]
        for name in yaml.safe_load(path.read_text()):
            if name in known:
                lines += [f"{name}:", *(f"  - {json.dumps(change, sort_keys=True)}" for change in known[name])]
        (HERE / "expected" / path.name).write_text("\n".join(lines) + "\n")


def start_engine(lab: Lab, engine: str) -> None:
    if engine == ARGOCD:
        lab.repo_server(ARGOCD)
        lab.controller(ARGOCD, "--operation-processors", AT_ONCE, "--persist-resource-health")
    else:
        lab.up(engine=engine)


def installations(scripts: dict[str, Json]) -> dict[str, dict[str, Json]]:
    """The scripts, by the name of the settings that they need."""
    groups: dict[str, dict[str, Json]] = {}
    for name, script in scripts.items():
        groups.setdefault(script.get("settings", "default"), {})[name] = script
    return groups


def _configure(lab: Lab, name: str) -> None:
    settings = yaml.safe_load((HERE / "settings.yaml").read_text().replace("$LAB", lab.id))[name]
    lab.settings(settings.get("argocd-cm", {}))
    for project, spec in settings.get("projects", {}).items():
        lab.project(project, **spec)


def run(lab: Lab, scripts: dict[str, Json], engine: str = FLOTILLA, expected: Outcomes | None = None) -> Outcomes:
    """Plays scripts that need the same settings. One that cannot be played to its end has one change: the error."""
    (settings,) = installations(scripts)
    _configure(lab, settings)
    start_engine(lab, engine)

    def play(numbered: tuple[int, str]) -> list[Json]:
        number, name = numbered
        try:
            return Scenario(lab, name, number, scripts[name]).play((expected or {}).get(name))
        except (OSError, RuntimeError, LookupError):
            return [{"error": traceback.format_exc(limit=-1)}]

    return dict(zip(scripts, in_parallel(play, enumerate(scripts), AT_ONCE), strict=True))


def differences(script: Json, argocd: list[Json], flotilla: list[Json]) -> str:
    """A unified diff of what is not documented as intended; empty if there is nothing."""

    def lines(outcome: list[Json]) -> list[str]:
        steps = [{key: value for key, value in c.items() if key not in script.get("intended", {})} for c in outcome]
        numbered = {f"step {index + 1}": step for index, step in enumerate(steps)}
        return str(yaml.safe_dump(numbered, width=200)).splitlines()

    return "\n".join(difflib.unified_diff(lines(argocd), lines(flotilla), "Argo CD", "Flotilla", lineterm=""))
