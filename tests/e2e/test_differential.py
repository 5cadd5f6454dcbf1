"""Flotilla's side of the differential suite, against what Argo CD was recorded to do."""

import pytest

from differential import suite

INSTALLATIONS = suite.installations(suite.load("scenarios"))


def test_every_scenario_has_a_recorded_outcome():
    scripts, expected = suite.load("scenarios"), suite.load("expected")
    assert {name: len(script["steps"]) for name, script in scripts.items()} == {
        name: len(outcome) for name, outcome in expected.items()
    }


@pytest.mark.parametrize("settings", INSTALLATIONS)
def test_scenarios_end_as_they_do_on_argocd(lab, settings):
    scripts, expected = INSTALLATIONS[settings], suite.load("expected")
    actual = suite.run(lab, scripts, expected=expected)
    reports = {name: suite.differences(scripts[name], expected[name], actual[name]) for name in scripts}
    failures = "\n".join(f"=== {name}\n{report}" for name, report in reports.items() if report)
    assert not failures, failures
