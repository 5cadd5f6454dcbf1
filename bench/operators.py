"""Twelve operators' worth of CRDs, of the sizes that real ones have: 21 MiB in all."""

from __future__ import annotations

import json
import random

from lab import Json

OPERATORS = [f"operator-{n}" for n in range(12)]
FIELDS = [30, 30, 30, 60, 60, 60, 100, 100, 200, 200, 300, 500, 900, 1500, 2500]
SENTENCE = "the of a name selector policy when set resource controls whether default must be unique in namespace"


def schema(dice: random.Random, fields: int, release: int) -> Json:
    text = " ".join(dice.choices(SENTENCE.split(), k=dice.randint(5, 65)))
    if fields <= 1:
        return {"type": "string", "description": text + (f" Since {release}." if dice.random() < 0.05 else "")}
    width = min(fields, dice.randint(4, 9))
    properties = {f"field{n}": schema(dice, fields // width, release) for n in range(width)}
    return {"type": "object", "description": text, "properties": properties}


def crd(operator: str, number: int, release: int) -> Json:
    plural, group = f"thing{number}s", f"{operator}.example.com"
    root = {"type": "object", "properties": {"spec": schema(random.Random(plural + group), FIELDS[number], release)}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"release": str(release)}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": f"Thing{number}"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}],
        },
    }


def crd_files(release: int) -> dict[str, str]:
    return {
        f"{operator}/thing{number}s.yaml": json.dumps(crd(operator, number, release))
        for operator in OPERATORS
        for number in range(len(FIELDS))
    }
